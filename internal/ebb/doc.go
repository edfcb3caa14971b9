// Package ebb holds Ebb's domain types and the rules that they obey.
//
// The provider and the controller both import it, so a configuration is judged by the same code at
// `terraform validate` and in the API. It does no I/O and never reads the clock.
//
// Values are kept as the user wrote them. A zero field means "the default", and a method resolves it.
package ebb

// Package faulttest is a seeded campaign of faults against a real controller, agent, replicas and Terraform. It needs Linux.
package faulttest

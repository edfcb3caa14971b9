package ebb

import (
	"fmt"
	"regexp"
	"sync"
)

// pattern is a regular expression that is compiled when it is first used. Compiling them all takes milliseconds,
// which every replica's supervisor, and so every wake, would otherwise pay.
type pattern func() *regexp.Regexp

func newPattern(expr string) pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

func (p pattern) MatchString(s string) bool { return p().MatchString(s) }

func (p pattern) FindStringSubmatch(s string) []string { return p().FindStringSubmatch(s) }

// form is a pattern, with what to tell someone whose value does not match it.
type form struct {
	pattern pattern
	what    string
}

func newForm(pattern, what string) form { return form{newPattern(`^(` + pattern + `)$`), what} }

func (f form) check(value string) error {
	if !f.pattern.MatchString(value) {
		return fmt.Errorf("%.200q is not %s", value, f.what)
	}
	return nil
}

func (f form) checkIfSet(value string) error {
	if value == "" {
		return nil
	}
	return f.check(value)
}

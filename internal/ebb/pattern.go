package ebb

import (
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

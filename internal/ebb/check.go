package ebb

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

func checkLength(s string, limit int) error {
	if n := utf8.RuneCountInString(s); n > limit {
		return fmt.Errorf("has %d characters; the limit is %d", n, limit)
	}
	return nil
}

func checkRange(n, low, high int) error {
	if n < low || n > high {
		return fmt.Errorf("must be from %d to %d, not %d", low, high, n)
	}
	return nil
}

func checkCount(entries, limit int) error {
	if entries > limit {
		return fmt.Errorf("has %d entries; the limit is %d", entries, limit)
	}
	return nil
}

// tooMany records a list that is over its limit. Its entries then need no checking, however many there are.
func (v *Violations) tooMany(field string, entries, limit int) bool {
	v.Check(field, checkCount(entries, limit))
	return entries > limit
}

// IsPrintable reports whether text is ASCII with no space or control character, and so can stand in a header or a request line.
func IsPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// checkTable checks a map of amounts whose keys have several spellings.
func checkTable[N int | float64](table map[string]N, spell func(string) string, checkKey func(string) error) error {
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if err := checkKey(key); err != nil {
			return err
		}
		if table[key] < 0 {
			return fmt.Errorf("%s must not be negative", key)
		}
		if seen[spell(key)] {
			return fmt.Errorf("%s is listed twice", spell(key))
		}
		seen[spell(key)] = true
	}
	return nil
}

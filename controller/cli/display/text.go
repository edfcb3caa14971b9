// Package display lays text out for a terminal or a spreadsheet.
//
// Names, messages and log lines come from users and their models. Whatever goes through here stays text: the only
// escape sequences that are written are this package's own, and no cell of a CSV file is a formula.
package display

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/width"
)

// acts reports whether a character does something to a terminal, or to the order of the text around it.
func acts(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text string, needs func(rune) bool, spell func(rune) string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, needs) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if needs(r) {
			safe.WriteString(spell(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Safe returns text as one line in which control characters are spelt out, as \x1b or \n.
func Safe(text string) string {
	return escape(text, acts, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

var colourCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\x1b\\[[0-9;]*[mK]") })

// Lines splits what a program wrote for a terminal into lines to show. Its colours are dropped, and each state of a
// progress bar gets a line of its own, so that none hides another.
func Lines(text string) (lines []string) {
	text = strings.ReplaceAll(colourCode().ReplaceAllString(text, ""), "\t", "    ")
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		for state := range strings.SplitSeq(strings.Trim(line, "\r"), "\r") {
			lines = append(lines, Safe(state))
		}
	}
	return lines
}

// JSON writes a value exactly, on one line unless indent is set.
func JSON[T any](out io.Writer, value T, indent bool) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	if encoder.SetEscapeHTML(false); indent {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder leaves DEL and the controls above it alone. They can only be within strings.
	_, err := io.WriteString(out, escape(text.String(), func(r rune) bool { return r != '\n' && acts(r) },
		func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
	return err
}

// CSV writes rows. A cell that a spreadsheet would take for a formula gets an apostrophe in front.
func CSV(out io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = Safe(cell); strings.IndexAny(strings.TrimSpace(row[i]), "=+-@") == 0 {
				row[i] = "'" + row[i]
			}
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// columns returns how many of a terminal's columns a character takes.
func columns(r rune) int {
	switch {
	case r < 0x300:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

func widthOf(text string) (n int) {
	for _, r := range text {
		n += columns(r)
	}
	return n
}

// cut returns the start of text that fits in a width, and how wide that is.
func cut(text string, limit int) (string, int) {
	n := 0
	for i, r := range text {
		if n+columns(r) > limit {
			return text[:i], n
		}
		n += columns(r)
	}
	return text, n
}

package ebb

import (
	"strings"
	"unicode"
)

// TrimToken drops what a token picks up on its way through a file or a variable: spaces, line endings and a byte-order mark.
func TrimToken(token string) string {
	return strings.TrimFunc(token, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

// Package textfile reads text as editors and shells save it: UTF-8, or UTF-16 with a byte-order mark.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is far above any token, key or chain of certificates.
const maxBytes = 1 << 20

// Decode returns the content as UTF-8 with no byte-order mark. Content without a mark passes as it is.
func Decode(content io.Reader) io.Reader {
	return transform.NewReader(content, unicode.BOMOverride(transform.Nop))
}

// Read returns the decoded text of a small file, such as a token or a key.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(Decode(file), maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is too large to be a key file, a token or a certificate; the limit is %d MiB", path, maxBytes>>20)
	}
	return text, err
}

package supervisor

import (
	"bytes"
	"io"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// maxHeld bounds how much of an unfinished line a redactor holds back.
const maxHeld = 4 * ebb.MaxSecretBytes

// redactor masks secrets in a job's output. It holds a line back until it ends, because one may come in two writes.
type redactor struct {
	to   io.Writer
	mask *strings.Replacer // nil if there is nothing to mask
	held []byte
}

func newRedactor(to io.Writer, secrets Secrets) *redactor {
	var pairs []string
	for _, line := range secrets.lines() {
		pairs = append(pairs, line, ebb.Redacted)
	}
	if len(pairs) == 0 {
		return &redactor{to: to}
	}
	return &redactor{to: to, mask: strings.NewReplacer(pairs...)}
}

func (r *redactor) Write(p []byte) (int, error) {
	if r.mask == nil {
		return r.to.Write(p)
	}
	ended := bytes.LastIndexAny(p, "\r\n") + 1
	if ended > 0 {
		r.held = append(r.held, p[:ended]...)
		r.flush(0)
	}
	if r.held = append(r.held, p[ended:]...); len(r.held) > maxHeld {
		r.flush(ebb.MaxSecretBytes)
	}
	return len(p), nil
}

// flush masks what is held, and writes all but its last keep bytes, which may be the start of a secret.
func (r *redactor) flush(keep int) {
	if len(r.held) == 0 {
		return
	}
	masked := r.mask.Replace(string(r.held))
	cut := max(len(masked)-keep, 0)
	_, _ = io.WriteString(r.to, masked[:cut]) // the log never fails
	r.held = append(r.held[:0], masked[cut:]...)
}

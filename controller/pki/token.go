package pki

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Token lets one machine join as one host. It also tells that machine which controller to trust.
type Token struct {
	Host, Pin string
	secret    string
}

var tokenForm = regexp.MustCompile(`^ebbjoin\.([a-z0-9_-]{1,63})\.([0-9a-f]{64})\.([A-Z2-7]{26,64})$`)

// NewToken makes a token for a host.
func (a *Authority) NewToken(host string) Token { return Token{host, a.Pin(), rand.Text()} }

// ParseToken reads what Reveal wrote. Its error never quotes the text.
func ParseToken(text string) (Token, error) {
	parts := tokenForm.FindStringSubmatch(ebb.TrimToken(text))
	if parts == nil {
		return Token{}, errors.New("the join token is not whole: give all of what `ebb hosts token` printed, from \"ebbjoin.\" on")
	}
	return Token{parts[1], parts[2], parts[3]}, nil
}

// Reveal returns the token as text, secret included.
func (t Token) Reveal() string { return "ebbjoin." + t.Host + "." + t.Pin + "." + t.secret }

// Hash returns what may be stored of the token.
func (t Token) Hash() string {
	sum := sha256.Sum256([]byte(t.Reveal()))
	return hex.EncodeToString(sum[:])
}

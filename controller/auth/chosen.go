package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
)

// AdminTokenVariable holds an admin token of the operator's choice, for where nobody could collect a generated one.
const AdminTokenVariable = "EBB_ADMIN_TOKEN"

// minChosenToken keeps out passwords: the hash is a fast one, and nothing slows down guessing.
const minChosenToken = 32

// SetAdminToken replaces the admin token with a chosen one. An empty one changes nothing.
func SetAdminToken(ctx context.Context, s *store.Store, token string) error {
	if token == "" {
		return nil
	}
	token = strings.TrimSpace(strings.TrimPrefix(token, "\ufeff")) // as it may have come from a file
	if len(token) < minChosenToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%s must be at least %d ASCII characters, with no spaces. Make one with: openssl rand -hex 24", AdminTokenVariable, minChosenToken)
	}
	hash := sha256.Sum256([]byte(token))
	return s.Write(ctx, func(tx *store.Tx) error { return store.Tokens.Put(tx, adminToken, store.Token{SHA256: hash[:]}) })
}

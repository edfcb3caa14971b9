// Package auth issues the admin token and checks bearer tokens.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// RefreshPeriod is how often a running controller rereads the tokens, and so how long a replaced one lives on.
const RefreshPeriod = 500 * time.Millisecond

const adminToken ebb.Name = "tokens/admin"

// Authenticator checks tokens from memory, so that a request never waits for the store.
type Authenticator struct {
	store *store.Store
	admin atomic.Pointer[store.Token]
}

// New returns an Authenticator. At the first start it writes an admin token to tokenFile.
func New(ctx context.Context, s *store.Store, tokenFile string) (*Authenticator, error) {
	a := &Authenticator{store: s}
	err := a.refresh(ctx)
	if ebb.CodeOf(err) == ebb.NotFound {
		if err = s.Write(ctx, func(tx *store.Tx) error { return firstAdminToken(tx, tokenFile) }); err == nil {
			err = a.refresh(ctx)
		}
	}
	return a, err
}

// ResetAdminToken replaces the admin token, and writes the new one to tokenFile.
func ResetAdminToken(ctx context.Context, s *store.Store, tokenFile string) error {
	return s.Write(ctx, func(tx *store.Tx) error { return newAdminToken(tx, tokenFile) })
}

// firstAdminToken does nothing if a controller that started at the same moment came first.
func firstAdminToken(tx *store.Tx, tokenFile string) error {
	if _, found, err := store.Tokens.Find(tx, adminToken); err != nil || found {
		return err
	}
	return newAdminToken(tx, tokenFile)
}

func newAdminToken(tx *store.Tx, tokenFile string) error {
	token := "ebb_" + rand.Text()
	hash := sha256.Sum256([]byte(token))
	// The file comes first, so that the store never demands a token that nobody has.
	if err := renameio.WriteFile(tokenFile, []byte(token+"\n"), 0o600, renameio.WithStaticPermissions(0o600)); err != nil {
		return fmt.Errorf("write admin token: %w", err)
	}
	return store.Tokens.Put(tx, adminToken, store.Token{SHA256: hash[:]})
}

// Run follows changes that other processes make to the tokens, until ctx ends.
func (a *Authenticator) Run(ctx context.Context, log *slog.Logger) {
	for tick := time.Tick(RefreshPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if err := a.refresh(ctx); err != nil && ctx.Err() == nil {
				log.Error("cannot reread tokens", "error", err)
			}
		}
	}
}

func (a *Authenticator) refresh(ctx context.Context) error {
	return a.store.Read(ctx, func(tx *store.Tx) error {
		token, err := store.Tokens.Get(tx, adminToken)
		if err == nil {
			a.admin.Store(&token)
		}
		return err
	})
}

// Check takes the value of an Authorization header, and returns an ebb.Unauthenticated error unless it is valid.
func (a *Authenticator) Check(authorization string) error {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ebb.Errorf(ebb.Unauthenticated,
			`this call needs the header "Authorization: Bearer TOKEN"; the admin token is in admin-token in the controller's data folder`)
	}
	hash := sha256.Sum256([]byte(strings.TrimSpace(token)))
	if subtle.ConstantTimeCompare(hash[:], a.admin.Load().SHA256) != 1 {
		return ebb.Errorf(ebb.Unauthenticated, "the token is not valid on this controller")
	}
	return nil
}

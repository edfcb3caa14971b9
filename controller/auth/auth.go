// Package auth issues the admin token and checks bearer tokens.
package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// RefreshPeriod is how often a running controller rereads the tokens, and so how long a replaced one lives on.
const RefreshPeriod = 500 * time.Millisecond

const (
	adminToken       ebb.Name = "tokens/admin"
	controllerTokens ebb.Name = "tokens/controllers/"
)

// Keyring is the hash of every valid token. It is all that a gateway needs to check one.
type Keyring struct {
	Admin       []byte   `json:"admin"`
	Controllers [][]byte `json:"controllers,omitempty"` // with which standbys follow the leader
}

// Authenticator checks tokens from memory, so that a request never waits for the store.
// The zero value has no store, and knows only the keys that it is given.
type Authenticator struct {
	store *store.Store
	keys  atomic.Pointer[Keyring]

	mu       sync.Mutex // guards what follows
	stored   Keyring    // as last read
	follower func(Keyring)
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
	for failing, tick := false, time.Tick(RefreshPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			err := a.refresh(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				log.Error("cannot reread tokens", "error", err)
			}
			failing = err != nil
		}
	}
}

func (a *Authenticator) refresh(ctx context.Context) error {
	keys, err := store.View(ctx, a.store, func(tx *store.Tx) (keys Keyring, err error) {
		admin, err := store.Tokens.Get(tx, adminToken)
		if err != nil {
			return keys, err
		}
		controllers, err := store.Tokens.List(tx, controllerTokens)
		for _, token := range controllers {
			keys.Controllers = append(keys.Controllers, token.SHA256)
		}
		keys.Admin = admin.SHA256
		return keys, err
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	// A standby may have newer keys from the leader, which a read that shows no change must not undo.
	if err == nil && !reflect.DeepEqual(keys, a.stored) {
		a.stored = keys
		if a.Set(keys); a.follower != nil {
			a.follower(keys)
		}
	}
	return err
}

// Set replaces the keys.
func (a *Authenticator) Set(keys Keyring) { a.keys.Store(&keys) }

// Follow calls fn with the stored keys, now and whenever they change, until stop is called.
func (a *Authenticator) Follow(fn func(Keyring)) (stop func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.follower = fn
	fn(a.stored)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.follower = nil
	}
}

// Enrol makes a standby controller's token valid for following the leader, unless it is already.
func (a *Authenticator) Enrol(ctx context.Context, controller, token string) error {
	hash := sha256.Sum256([]byte(token))
	if a.keys.Load().isController(hash) {
		return nil
	}
	err := a.store.Write(ctx, func(tx *store.Tx) error {
		return store.Tokens.Put(tx, controllerTokens+ebb.Name(controller), store.Token{SHA256: hash[:]})
	})
	return cmp.Or(err, a.refresh(ctx))
}

func (k *Keyring) isController(hash [sha256.Size]byte) bool {
	return k != nil && slices.ContainsFunc(k.Controllers, func(known []byte) bool { return subtle.ConstantTimeCompare(hash[:], known) == 1 })
}

// Check takes the value of an Authorization header, and returns an ebb.Unauthenticated error unless it is valid.
func (a *Authenticator) Check(authorization string) error {
	hash, err := hashOf(authorization)
	if keys := a.keys.Load(); err == nil && (keys == nil || subtle.ConstantTimeCompare(hash[:], keys.Admin) != 1) {
		return ebb.Errorf(ebb.Unauthenticated, "the token is not valid on this controller")
	}
	return err
}

// CheckGateway is Check for a caller that follows the route table.
func (a *Authenticator) CheckGateway(authorization string) error {
	if hash, err := hashOf(authorization); err == nil && a.keys.Load().isController(hash) {
		return nil
	}
	return a.Check(authorization)
}

func hashOf(authorization string) (hash [sha256.Size]byte, err error) {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return hash, ebb.Errorf(ebb.Unauthenticated,
			`this call needs the header "Authorization: Bearer TOKEN"; the admin token is in admin-token in the controller's data folder`)
	}
	return sha256.Sum256([]byte(strings.TrimSpace(token))), nil
}

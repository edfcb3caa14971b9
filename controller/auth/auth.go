// Package auth finds out who is calling: it checks Ebb's own tokens, and those that CI services sign.
// What a caller may do is ebb.Caller's to say.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// DefaultTrust is how long keys are used after the last word from the leader or the database.
const DefaultTrust = 24 * time.Hour

// Keyring is all that it takes to check a token. It holds no secret.
type Keyring struct {
	Tokens []store.Token   `json:"tokens"`
	Rules  []ebb.TrustRule `json:"rules,omitempty"`
}

type hash = [sha256.Size]byte

// index is a Keyring, ready for use.
type index struct {
	callers map[hash]*ebb.Caller
	rules   []ebb.TrustRule

	mu       sync.Mutex // guards verified
	verified map[hash]*ebb.Caller
}

// Authenticator checks tokens from memory, so that a request never waits for the store.
type Authenticator struct {
	trust      time.Duration
	keys       atomic.Pointer[index]
	trustUntil atomic.Pointer[time.Time]
	issuers    issuers

	store    *store.Store // nil in a lone gateway
	mu       sync.Mutex   // guards what follows, and keeps an older read of the store from winning
	stamp    string
	follower func(Keyring)
}

// NewFollower returns an Authenticator that knows only the keys that it is given, and uses them for as long as trust
// after they were last confirmed.
func NewFollower(trust time.Duration) *Authenticator {
	a := &Authenticator{trust: trust}
	a.keys.Store(new(index))
	a.trustUntil.Store(new(time.Time))
	return a
}

// Set replaces the keys.
func (a *Authenticator) Set(keys Keyring) {
	next := &index{callers: make(map[hash]*ebb.Caller, len(keys.Tokens)), rules: keys.Rules, verified: map[hash]*ebb.Caller{}}
	for _, token := range keys.Tokens {
		next.callers[hash(token.SHA256)] = &token.Caller
	}
	a.keys.Store(next)
	a.Confirm()
}

// Confirm says that the keys are still current.
func (a *Authenticator) Confirm() { a.trustUntil.Store(new(time.Now().Add(a.trust))) }

// Trusts reports whether the keys were confirmed lately enough to be used.
func (a *Authenticator) Trusts(now time.Time) bool { return !now.After(*a.trustUntil.Load()) }

// Identify takes the value of an Authorization header, and returns who is calling. Do not change the result.
func (a *Authenticator) Identify(authorization string) (*ebb.Caller, error) {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, ebb.Errorf(ebb.Unauthenticated,
			`this call needs the header "Authorization: Bearer TOKEN"; the admin token is in admin-token in the controller's data folder`)
	}
	now, keys := time.Now(), a.keys.Load()
	if !a.Trusts(now) {
		return nil, ebb.Errorf(ebb.Unavailable, "no leader or database has been heard from lately, so this process cannot tell which tokens are valid")
	}
	token = ebb.TrimToken(token)
	sum := hashOf(token)
	// The lookup is by hash, so its timing says nothing of any token.
	caller := keys.callers[sum]
	if caller == nil && strings.Count(token, ".") == 2 {
		var err error
		if caller, err = a.identifyRun(keys, token, sum); err != nil {
			return nil, err
		}
	}
	switch {
	case caller == nil:
		return nil, ebb.Errorf(ebb.Unauthenticated, "the token is not valid on this controller")
	case !caller.ExpireTime.IsZero() && now.After(caller.ExpireTime):
		return nil, ebb.Errorf(ebb.Unauthenticated, "the token of %s expired at %s", caller.Name, caller.ExpireTime.UTC().Format(time.RFC3339))
	}
	return caller, nil
}

func hashOf(token string) hash { return sha256.Sum256([]byte(token)) }

// NewToken returns a random token.
func NewToken() string { return "ebb_" + rand.Text() }

// Record returns what is stored for a token.
func Record(name ebb.Name, token string, caller ebb.Caller) store.Token {
	sum := hashOf(token)
	return store.Token{Name: name, SHA256: sum[:], Caller: caller}
}

type callerKey struct{}

// With returns a context that says who is calling.
func With(ctx context.Context, caller *ebb.Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// From returns who is calling, or nil.
func From(ctx context.Context) *ebb.Caller {
	caller, _ := ctx.Value(callerKey{}).(*ebb.Caller)
	return caller
}

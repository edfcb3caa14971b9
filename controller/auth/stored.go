package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// RefreshPeriod is how often a controller looks for changes that another process has made to the tokens.
const RefreshPeriod = 500 * time.Millisecond

const (
	adminToken       ebb.Name = "tokens/admin"
	controllerTokens ebb.Name = "tokens/controllers/"
	// standbyLifetime clears away the tokens of controllers that are gone. One that runs renews its own.
	standbyLifetime = 48 * time.Hour
)

// Admin returns the holder of the admin token.
func Admin() *ebb.Caller { return everywhere("the admin token", adminToken, ebb.RoleAdmin) }

// Everywhere returns a caller with a role on all projects, and no token.
func Everywhere(name string, role ebb.Role) *ebb.Caller { return everywhere(name, "", role) }

func everywhere(name string, source ebb.Name, role ebb.Role) *ebb.Caller {
	return &ebb.Caller{Name: name, Grants: []ebb.Given{{Grant: ebb.Grant{Role: role, Project: ebb.AllProjects}, Source: source}}}
}

// New returns an Authenticator that reads the store. At the first start it writes an admin token to tokenFile.
func New(ctx context.Context, s *store.Store, tokenFile string, trust time.Duration) (*Authenticator, error) {
	a := NewFollower(trust)
	a.store = s
	err := a.Refresh(ctx)
	if ebb.CodeOf(err) == ebb.NotFound {
		if err = s.Write(ctx, func(tx *store.Tx) error { return firstAdminToken(tx, tokenFile) }); err == nil {
			err = a.Refresh(ctx)
		}
	}
	return a, err
}

// ResetAdminToken replaces the admin token, and writes the new one to tokenFile.
func ResetAdminToken(ctx context.Context, s *store.Store, tokenFile string) error {
	return s.Write(ctx, func(tx *store.Tx) error {
		return cmp.Or(newAdminToken(tx, tokenFile), tx.AuditDirect(ebb.AuditEntry{Action: "ResetAdminToken"}))
	})
}

// firstAdminToken does nothing if a controller that started at the same moment came first.
func firstAdminToken(tx *store.Tx, tokenFile string) error {
	if _, found, err := store.Tokens.Find(tx, adminToken); err != nil || found {
		return err
	}
	return newAdminToken(tx, tokenFile)
}

func newAdminToken(tx *store.Tx, tokenFile string) error {
	token := NewToken()
	// The file comes first, so that the store never demands a token that nobody has.
	if err := renameio.WriteFile(tokenFile, []byte(token+"\n"), 0o600, renameio.WithStaticPermissions(0o600)); err != nil {
		return fmt.Errorf("write admin token: %w", err)
	}
	return cmp.Or(tx.RevokeTokens(adminToken), tx.PutToken(Record(adminToken, token, *Admin())))
}

// Run follows changes that other processes make to the tokens, until ctx ends.
func (a *Authenticator) Run(ctx context.Context, log *slog.Logger) {
	for failing, tick := false, time.Tick(RefreshPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			err := a.Refresh(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				log.Error("cannot reread tokens", "error", err)
			}
			failing = err != nil
		}
	}
}

// Refresh reads the keys from the store, if they have changed there. A standby may have newer ones from the leader,
// which a read that shows no change must not undo.
func (a *Authenticator) Refresh(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.store.Read(ctx, func(tx *store.Tx) error {
		admin, adminErr := store.Tokens.Get(tx, adminToken)
		stamp, err := tx.AccessStamp()
		if stamp += string(admin.SHA256); cmp.Or(adminErr, err) != nil || stamp == a.stamp {
			return cmp.Or(adminErr, err)
		}
		tokens, tokensErr := store.Tokens.List(tx, "")
		rules, err := store.TrustRules.List(tx, "")
		if err = errors.Join(tokensErr, err); err != nil {
			return err
		}
		for i := range tokens {
			if hash(tokens[i].SHA256) == hash(admin.SHA256) {
				tokens[i].Caller = *Admin() // a database from before there were roles does not say so
			}
		}
		a.stamp = stamp
		keys := Keyring{tokens, rules}
		if a.Set(keys); a.follower != nil {
			a.follower(keys)
		}
		return nil
	})
	if err == nil {
		a.Confirm()
	}
	return err
}

// Follow has each Refresh that reads the keys pass them to fn, unless that is nil. The next one reads them in any case:
// what the last leader sent may be older or newer than what was last read.
func (a *Authenticator) Follow(fn func(Keyring)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.follower, a.stamp = fn, ""
}

// Enrol keeps a standby controller's token valid for following the leader.
func (a *Authenticator) Enrol(ctx context.Context, controller, token string) error {
	if known := a.keys.Load().callers[hashOf(token)]; known != nil && time.Until(known.ExpireTime) > standbyLifetime/2 {
		return nil
	}
	name := controllerTokens + ebb.Name(controller)
	caller := everywhere("controller "+controller, name, ebb.RoleGateway)
	caller.ExpireTime = time.Now().Add(standbyLifetime).UTC()
	err := a.store.Write(ctx, func(tx *store.Tx) error { return tx.PutToken(Record(name, token, *caller)) })
	return cmp.Or(err, a.Refresh(ctx))
}

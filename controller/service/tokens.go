package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// MaxLiveTokens is how many short-lived tokens one key or trust rule may have at once. Every gateway holds them all.
const MaxLiveTokens = 1000

// CreateToken makes a short-lived token. Anyone may, a plan too: the token is no stronger than its caller, and ends
// with the key or rule that the caller has its role from. It keeps no receipt, as a repeat just makes another.
func (s *Service) CreateToken(ctx context.Context, r ebb.TokenRequest, opt Options) (ebb.Token, error) {
	caller := s.Caller(ctx)
	i := slices.IndexFunc(caller.Grants, func(own ebb.Given) bool { return own.Covers(r.Grant(own.Grant)) })
	if i < 0 {
		return ebb.Token{}, caller.Refuse("a token can be no stronger than its caller")
	}
	given := ebb.Given{Grant: r.Grant(caller.Grants[i].Grant), Source: caller.Grants[i].Source}
	t := ebb.Token{Grant: given.Grant, ReadOnly: caller.ReadOnly, ExpireTime: s.now().Add(r.TTL.Or(ebb.DefaultTokenTTL)).Truncate(time.Second)}
	if !caller.ExpireTime.IsZero() && caller.ExpireTime.Before(t.ExpireTime) {
		t.ExpireTime = caller.ExpireTime.UTC()
	}
	if err := append(r.Validate(), t.Validate()...).Err(); err != nil || opt.ValidateOnly {
		return t, err
	}

	t.Token = auth.NewToken()
	const madeBy = "a token made by "
	holder := ebb.Caller{Name: madeBy + strings.TrimPrefix(caller.Name, madeBy), Grants: []ebb.Given{given}, ReadOnly: t.ReadOnly, ExpireTime: t.ExpireTime}
	err := s.Store.Write(ctx, func(tx *store.Tx) error {
		if err := s.roomForToken(tx, given.Source); err != nil {
			return err
		}
		a := adminAct("CreateToken", given.Source).within(t.Scope()).with(t.String() + " until " + t.ExpireTime.Format(time.RFC3339))
		return cmp.Or(s.audit(ctx, tx, a), tx.PutToken(auth.Record(given.Source+"/"+ebb.Name(rand.Text()), t.Token, holder)))
	})
	if err != nil {
		return ebb.Token{}, err
	}
	return t, s.spreadKeys(ctx)
}

func (s *Service) roomForToken(tx *store.Tx, source ebb.Name) error {
	_, isToken, err := store.Tokens.Find(tx, source)
	_, isRule, ruleErr := store.TrustRules.Find(tx, source)
	live, pruneErr := s.pruneTokens(tx, source+"/")
	switch err = cmp.Or(err, ruleErr, pruneErr); {
	case err != nil:
		return err
	case !isToken && !isRule:
		return ebb.Errorf(ebb.Unauthenticated, "%s has just been revoked", source)
	case live >= MaxLiveTokens:
		return ebb.Errorf(ebb.FailedPrecondition, "%s has %d short-lived tokens, which is the limit. Ask for a shorter ttl, or use each for longer", source, live)
	}
	return nil
}

// pruneTokens deletes those under a prefix that have expired, and returns how many are left. A key's own stays, so
// that its holder is told why it fails, and so that it can be extended.
func (s *Service) pruneTokens(tx *store.Tx, prefix ebb.Name) (left int, err error) {
	tokens, err := store.Tokens.List(tx, prefix)
	for _, t := range tokens {
		if end := t.Caller.ExpireTime; end.IsZero() || end.After(s.Now()) || ebb.KindAPIKey.Check(t.Name) == nil {
			left++
		} else {
			err = cmp.Or(err, tx.RevokeTokens(t.Name))
		}
	}
	return left, err
}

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

// changeAccess is a command that has taken effect at every gateway that is in touch by the time it returns.
func changeAccess[T any](ctx context.Context, s *Service, a act, opt Options, fn func(*store.Tx) (T, error)) (T, error) {
	reply, err := command(ctx, s, a, opt, fn)
	if err == nil && !opt.ValidateOnly {
		err = s.spreadKeys(ctx)
	}
	return reply, err
}

func (s *Service) spreadKeys(ctx context.Context) error {
	defer s.Gateways.Settle(ctx)
	return s.Keys.Refresh(context.WithoutCancel(ctx))
}

// grantAct returns the act of managing a stored key or rule, which takes an admin of where it holds. Names are unique
// over all projects, so any admin may learn that one is taken, but not by which project.
func grantAct[T interface{ Scope() ebb.Name }](ctx context.Context, s *Service, table store.Table[T], verb string, name ebb.Name) (a act, stored T, err error) {
	caller := s.Caller(ctx)
	if !caller.HoldsSomewhere(ebb.RightAdminister) {
		return a, stored, caller.Need(ebb.RightAdminister, "")
	}
	stored, err = store.View(ctx, s.Store, func(tx *store.Tx) (T, error) { return table.Get(tx, name) })
	if err == nil && !caller.Holds(ebb.RightAdminister, stored.Scope()) {
		err = caller.Refuse("this needs the role admin where %s holds", name)
	}
	return adminAct(verb, name).within(stored.Scope()), stored, err
}

func getGrant[T interface{ Scope() ebb.Name }](ctx context.Context, s *Service, table store.Table[T], name ebb.Name) (none T, err error) {
	_, stored, err := grantAct(ctx, s, table, "", name)
	if err != nil {
		return none, err
	}
	return stored, nil
}

// changeGrant is a command on a stored key or rule.
func changeGrant[T interface{ Scope() ebb.Name }, Reply any](
	ctx context.Context, s *Service, table store.Table[T], verb string, name ebb.Name, opt Options, fn func(*store.Tx, T) (Reply, error),
) (reply Reply, err error) {
	a, _, err := grantAct(ctx, s, table, verb, name)
	if err != nil {
		return reply, err
	}
	return changeAccess(ctx, s, a, opt, func(tx *store.Tx) (Reply, error) {
		stored, err := table.Get(tx, name)
		if err = cmp.Or(err, s.permit(ctx, a.within(stored.Scope()), opt)); err != nil { // it may have been replaced meanwhile
			return reply, err
		}
		return fn(tx, stored)
	})
}

// GetAPIKey returns a key, without its token.
func (s *Service) GetAPIKey(ctx context.Context, name ebb.Name) (ebb.APIKey, error) {
	return getGrant(ctx, s, store.APIKeys, name)
}

// ListAPIKeys returns the keys that the caller could manage.
func (s *Service) ListAPIKeys(ctx context.Context, p Paging) (ebb.Page[ebb.APIKey], error) {
	return listWhere(ctx, s, store.APIKeys, ebb.RightAdminister, p, ebb.APIKey.Scope)
}

// CreateAPIKey makes a key. Its token is in the reply and nowhere else, so a repeat of the request gives the key a new one.
func (s *Service) CreateAPIKey(ctx context.Context, parent ebb.Name, id string, k ebb.APIKey, opt Options) (ebb.APIKey, error) {
	a := adminAct("CreateAPIKey", ebb.KindAPIKey.Name(parent, id)).within(k.Scope()).with(k.String())
	token, issued := auth.NewToken(), false
	created, err := changeAccess(ctx, s, a, opt, func(tx *store.Tx) (_ ebb.APIKey, err error) {
		if k.Name, err = newName(ebb.KindAPIKey, parent, id, append(k.Validate(), s.checkExpiry(k)...)); err != nil {
			return k, err
		}
		k.Token, k.Times, issued = "", s.created(), true
		return k, cmp.Or(store.APIKeys.Create(tx, k.Name, k), tx.PutToken(auth.Record(k.Name, token, holderOf(k))))
	})
	if again := (Options{ValidateOnly: opt.ValidateOnly}); err == nil && !issued {
		_, err = changeGrant(ctx, s, store.APIKeys, "ReissueAPIKey", created.Name, again, func(tx *store.Tx, k ebb.APIKey) (Empty, error) {
			if !k.CreateTime.Equal(created.CreateTime) {
				return Empty{}, ebb.Errorf(ebb.AlreadyExists, "API key %s has been replaced since this request was first made", k.Name)
			}
			return Empty{}, tx.PutToken(auth.Record(k.Name, token, holderOf(k)))
		})
	}
	if err == nil && !opt.ValidateOnly {
		created.Token = token
	}
	return created, err
}

func (s *Service) checkExpiry(k ebb.APIKey) (v ebb.Violations) {
	if !k.ExpireTime.IsZero() && !k.ExpireTime.After(s.Now()) {
		v.Add("expire_time", "has passed")
	}
	return v
}

func holderOf(k ebb.APIKey) ebb.Caller {
	return ebb.Caller{Name: string(k.Name), Grants: []ebb.Given{{Grant: k.Grant, Source: k.Name}}, ExpireTime: k.ExpireTime}
}

// UpdateAPIKey changes what describes a key, and when it expires. A new expiry ends the tokens that were made with it.
func (s *Service) UpdateAPIKey(ctx context.Context, name ebb.Name, k ebb.APIKey, opt Options) (ebb.APIKey, error) {
	return changeGrant(ctx, s, store.APIKeys, "UpdateAPIKey", name, opt, func(tx *store.Tx, old ebb.APIKey) (ebb.APIKey, error) {
		broken := k.Validate()
		if len(broken) == 0 && k.Grant != old.Grant {
			broken.Add("role", "a key stays %s; make another", old.Grant)
		}
		k.Name, k.Token, k.Times = name, "", s.updated(old.Times)
		if err := cmp.Or(broken.Err(), store.APIKeys.Put(tx, name, k)); err != nil || k.ExpireTime.Equal(old.ExpireTime) {
			return k, err
		}
		token, err := store.Tokens.Get(tx, name)
		token.Caller = holderOf(k)
		return k, cmp.Or(err, tx.RevokeTokens(name), tx.PutToken(token))
	})
}

// DeleteAPIKey revokes a key, and the tokens that were made with it.
func (s *Service) DeleteAPIKey(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return changeGrant(ctx, s, store.APIKeys, "DeleteAPIKey", name, opt, func(tx *store.Tx, _ ebb.APIKey) (Empty, error) {
		return Empty{}, cmp.Or(store.APIKeys.Delete(tx, name), tx.RevokeTokens(name))
	})
}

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

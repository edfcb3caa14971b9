package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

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

package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// GetTrustRule returns one rule.
func (s *Service) GetTrustRule(ctx context.Context, name ebb.Name) (ebb.TrustRule, error) {
	return getGrant(ctx, s, store.TrustRules, name)
}

// ListTrustRules returns the rules that the caller could manage.
func (s *Service) ListTrustRules(ctx context.Context, p Paging) (ebb.Page[ebb.TrustRule], error) {
	return listWhere(ctx, s, store.TrustRules, ebb.RightAdminister, p, ebb.TrustRule.Scope)
}

// CreateTrustRule gives a role to the runs of a CI service.
func (s *Service) CreateTrustRule(ctx context.Context, parent ebb.Name, id string, r ebb.TrustRule, opt Options) (ebb.TrustRule, error) {
	a := adminAct("CreateTrustRule", ebb.KindTrustRule.Name(parent, id)).within(r.Scope()).with(r.String())
	return changeAccess(ctx, s, a, opt, func(tx *store.Tx) (_ ebb.TrustRule, err error) {
		if r.Name, err = newName(ebb.KindTrustRule, parent, id, r.Validate()); err != nil {
			return r, err
		}
		r.Times = s.created()
		return r, cmp.Or(s.mayTrust(ctx, r, ""), store.TrustRules.Create(tx, r.Name, r), tx.RevokeTokens(r.Name))
	})
}

// UpdateTrustRule replaces a rule, and ends the tokens that were made under it.
func (s *Service) UpdateTrustRule(ctx context.Context, name ebb.Name, r ebb.TrustRule, opt Options) (ebb.TrustRule, error) {
	return changeGrant(ctx, s, store.TrustRules, "UpdateTrustRule", name, opt, func(tx *store.Tx, old ebb.TrustRule) (ebb.TrustRule, error) {
		r.Name, r.Times = name, s.updated(old.Times)
		if err := cmp.Or(r.Validate().Err(), s.permit(ctx, adminAct("", r.Scope()), opt), s.mayTrust(ctx, r, old.Issuer)); err != nil {
			return r, err
		}
		return r, cmp.Or(store.TrustRules.Put(tx, name, r), tx.RevokeTokens(name))
	})
}

// mayTrust keeps a project's admin from having the controller call an address of their choice.
func (s *Service) mayTrust(ctx context.Context, r ebb.TrustRule, issuerBefore string) error {
	if caller := s.Caller(ctx); r.Issuer != "" && r.Issuer != issuerBefore && !caller.Holds(ebb.RightAdminister, "") {
		return caller.Refuse("only an admin of all projects may name an issuer")
	}
	return nil
}

// DeleteTrustRule deletes a rule, and the tokens that were made under it.
func (s *Service) DeleteTrustRule(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return changeGrant(ctx, s, store.TrustRules, "DeleteTrustRule", name, opt, func(tx *store.Tx, _ ebb.TrustRule) (Empty, error) {
		return Empty{}, cmp.Or(store.TrustRules.Delete(tx, name), tx.RevokeTokens(name))
	})
}

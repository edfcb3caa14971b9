package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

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

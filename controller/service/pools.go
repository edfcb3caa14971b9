package service

import (
	"context"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreatePool declares a pool. Declaring the built-in one replaces its default settings.
func (s *Service) CreatePool(ctx context.Context, parent ebb.Name, id string, p ebb.Pool, opt Options) (ebb.Pool, error) {
	return changeCapacity(ctx, s, adminAct("CreatePool", ebb.KindPool.Name(parent, id)), opt, func(tx *store.Tx) (_ ebb.Pool, err error) {
		p.Name = ebb.KindPool.Name(parent, id) // which one of its rules reads
		if _, err = newName(ebb.KindPool, parent, id, p.Validate()); err != nil {
			return p, err
		}
		p.Times = s.created()
		return p, store.Pools.Create(tx, p.Name, p)
	})
}

// UpdatePool replaces a pool's settings. They apply to replicas that start from now on.
func (s *Service) UpdatePool(ctx context.Context, name ebb.Name, p ebb.Pool, opt Options) (ebb.Pool, error) {
	return changeCapacity(ctx, s, adminAct("UpdatePool", name), opt, func(tx *store.Tx) (ebb.Pool, error) {
		return store.Pools.Update(tx, name, func(old *ebb.Pool) error {
			if p.Kind() != old.Kind() {
				return ebb.Invalid(string(p.Kind()), "pool %q is of the kind %s, which cannot change; declare another pool", name.ID(), old.Kind())
			}
			p.Name, p.Times = name, s.updated(old.Times)
			*old = p
			return p.Validate().Err()
		})
	})
}

// DeletePool deletes a pool that no deployment names. The built-in one goes back to its defaults.
func (s *Service) DeletePool(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return changeCapacity(ctx, s, adminAct("DeletePool", name), opt, func(tx *store.Tx) (Empty, error) {
		deployments, err := store.Deployments.List(tx, "")
		if err != nil {
			return Empty{}, err
		}
		for _, d := range deployments {
			if id := name.ID(); id != ebb.BuiltInPool && !d.Ended() && slices.Contains(slices.Concat(d.PoolNames(), d.Wanted().PoolNames()), id) {
				return Empty{}, ebb.Errorf(ebb.FailedPrecondition,
					"pool %q is used by deployed model %s (%q). "+
						"Move the deployment in an earlier apply, or give the pool create_before_destroy.", id, d.Name, d.Title())
			}
		}
		projects, err := store.Projects.List(tx, "")
		if err != nil {
			return Empty{}, err
		}
		for _, p := range projects {
			if id := name.ID(); id != ebb.BuiltInPool && slices.Contains(p.DefaultPools, id) {
				return Empty{}, ebb.Errorf(ebb.FailedPrecondition,
					"pool %q is among the default_pools of project %q. Take it out of them in an earlier apply.", id, p.Name.ID())
			}
		}
		return Empty{}, store.Pools.Remove(tx, name)
	})
}

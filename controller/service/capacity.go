package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// changeCapacity is a command after which blocked deployments may have room.
func changeCapacity[T any](ctx context.Context, s *Service, a act, opt Options, fn func(*store.Tx) (T, error)) (T, error) {
	reply, err := command(ctx, s, a, opt, fn)
	if err == nil && !opt.ValidateOnly {
		s.Reconciler.CapacityChanged()
	}
	return reply, err
}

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

// CreateQuota sets a quota on a project that has none.
func (s *Service) CreateQuota(ctx context.Context, name ebb.Name, q ebb.Quota, opt Options) (ebb.Quota, error) {
	return command(ctx, s, adminAct("CreateQuota", name).within(""), opt, func(tx *store.Tx) (ebb.Quota, error) {
		q.Name = name
		if err := q.Validate().Err(); err != nil {
			return q, err
		}
		return q, store.Quotas.Create(tx, name, q)
	})
}

// UpdateQuota replaces a quota. Lowering it stops nothing that runs; it refuses new replicas until they fit.
func (s *Service) UpdateQuota(ctx context.Context, name ebb.Name, q ebb.Quota, opt Options) (ebb.Quota, error) {
	return changeCapacity(ctx, s, adminAct("UpdateQuota", name).within(""), opt, func(tx *store.Tx) (ebb.Quota, error) {
		return store.Quotas.Update(tx, name, func(old *ebb.Quota) error {
			q.Name = name
			*old = q
			return q.Validate().Err()
		})
	})
}

// DeleteQuota lifts a project's limits.
func (s *Service) DeleteQuota(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return changeCapacity(ctx, s, adminAct("DeleteQuota", name).within(""), opt, func(tx *store.Tx) (Empty, error) {
		return Empty{}, cmp.Or(store.Quotas.Remove(tx, name), tx.StopTally(name.Project()))
	})
}

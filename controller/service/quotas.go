package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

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

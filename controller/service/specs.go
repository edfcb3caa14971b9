package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateSpec stores an autoscaling spec and its first revision.
func (s *Service) CreateSpec(ctx context.Context, parent ebb.Name, id string, spec ebb.AutoscalingSpec, opt Options) (ebb.AutoscalingSpec, error) {
	return command(ctx, s, deployerAct("CreateSpec", ebb.KindSpec.Name(parent, id)), opt, func(tx *store.Tx) (_ ebb.AutoscalingSpec, err error) {
		if spec.Name, err = newName(ebb.KindSpec, parent, id, s.validateScaling(spec.Scaling)); err != nil {
			return spec, err
		}
		spec.Revision, spec.Times = spec.Name.At(spec.Hash()), s.created()
		return spec, cmp.Or(store.Specs.Create(tx, spec.Name, spec), store.SpecRevisions.Put(tx, spec.Revision, spec.Scaling))
	})
}

// UpdateSpec adds a revision. No deployment changes until it is pointed at it, and older revisions stay usable.
func (s *Service) UpdateSpec(ctx context.Context, name ebb.Name, spec ebb.AutoscalingSpec, opt Options) (ebb.AutoscalingSpec, error) {
	return command(ctx, s, deployerAct("UpdateSpec", name), opt, func(tx *store.Tx) (ebb.AutoscalingSpec, error) {
		return store.Specs.Update(tx, name, func(old *ebb.AutoscalingSpec) error {
			if err := s.validateScaling(spec.Scaling).Err(); err != nil {
				return err
			}
			old.Scaling, old.Revision, old.Times = spec.Scaling, name.At(spec.Hash()), s.updated(old.Times)
			return store.SpecRevisions.Put(tx, old.Revision, old.Scaling)
		})
	})
}

// DeleteSpec deletes a spec and its revisions. Deployments hold copies, so they carry on.
func (s *Service) DeleteSpec(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, deployerAct("DeleteSpec", name), opt, func(tx *store.Tx) (Empty, error) {
		return Empty{}, cmp.Or(store.Specs.Remove(tx, name), store.SpecRevisions.DeleteAll(tx, name.At("")))
	})
}

func (s *Service) validateScaling(scaling ebb.Scaling) ebb.Violations {
	return append(scaling.Validate(), scaling.ValidateFloor(s.MinIdlePeriod)...)
}

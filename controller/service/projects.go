package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateProject stores a project's settings.
func (s *Service) CreateProject(ctx context.Context, parent ebb.Name, id string, p ebb.Project, opt Options) (ebb.Project, error) {
	return command(ctx, s, adminAct("CreateProject", ebb.KindProject.Name(parent, id)), opt, func(tx *store.Tx) (_ ebb.Project, err error) {
		if p.Name, err = newName(ebb.KindProject, parent, id, p.Validate()); err != nil {
			return p, err
		}
		p.Times = s.created()
		return p, cmp.Or(s.mayAllow(ctx, ebb.Allowance{}, p.Allowance), checkPools(tx, "default_pools", p.DefaultPools), store.Projects.Create(tx, p.Name, p))
	})
}

// UpdateProject replaces a project's settings. Deployments keep the default pools that they were made with.
func (s *Service) UpdateProject(ctx context.Context, name ebb.Name, p ebb.Project, opt Options) (ebb.Project, error) {
	return command(ctx, s, adminAct("UpdateProject", name), opt, func(tx *store.Tx) (ebb.Project, error) {
		return store.Projects.Update(tx, name, func(old *ebb.Project) error {
			if err := cmp.Or(p.Validate().Err(), s.mayAllow(ctx, old.Allowance, p.Allowance)); err != nil {
				return err
			}
			old.DefaultPools, old.Allowance, old.Times = p.DefaultPools, p.Allowance, s.updated(old.Times)
			return checkPools(tx, "default_pools", p.DefaultPools)
		})
	})
}

// DeleteProject deletes a project's settings, and nothing in the project.
func (s *Service) DeleteProject(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, adminAct("DeleteProject", name), opt, func(tx *store.Tx) (Empty, error) {
		old, err := store.Projects.Get(tx, name)
		return Empty{}, cmp.Or(err, s.mayAllow(ctx, old.Allowance, ebb.Allowance{}), store.Projects.Delete(tx, name))
	})
}

// ListProjects returns the settings of the projects that the caller may view.
func (s *Service) ListProjects(ctx context.Context, p Paging) (ebb.Page[ebb.Project], error) {
	return listWhere(ctx, s, store.Projects, ebb.RightView, p, func(p ebb.Project) ebb.Name { return p.Name })
}

func (s *Service) mayAllow(ctx context.Context, before, after ebb.Allowance) error {
	if caller := s.Caller(ctx); !before.Equal(after) && !caller.Holds(ebb.RightAdminister, "") {
		return caller.Refuse("only an admin of all projects may change a project's allowed_buckets, allowed_subscriptions and allowed_pools")
	}
	return nil
}

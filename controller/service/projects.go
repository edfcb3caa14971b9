package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateProject stores a project's settings.
func (s *Service) CreateProject(ctx context.Context, parent ebb.Name, id string, p ebb.Project, opt Options) (ebb.Project, error) {
	return command(ctx, s, opt, func(tx *store.Tx) (_ ebb.Project, err error) {
		if p.Name, err = newName(ebb.KindProject, parent, id, p.Validate()); err != nil {
			return p, err
		}
		p.Times = s.created()
		return p, cmp.Or(checkPools(tx, "default_pools", p.DefaultPools), store.Projects.Create(tx, p.Name, p))
	})
}

// UpdateProject replaces a project's settings. Deployments keep the default pools that they were made with.
func (s *Service) UpdateProject(ctx context.Context, name ebb.Name, p ebb.Project, opt Options) (ebb.Project, error) {
	return command(ctx, s, opt, func(tx *store.Tx) (ebb.Project, error) {
		return store.Projects.Update(tx, name, func(old *ebb.Project) error {
			old.DefaultPools, old.Times = p.DefaultPools, s.updated(old.Times)
			if err := p.Validate().Err(); err != nil {
				return err
			}
			return checkPools(tx, "default_pools", p.DefaultPools)
		})
	})
}

// DeleteProject deletes a project's settings, and nothing in the project.
func (s *Service) DeleteProject(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, opt, func(tx *store.Tx) (Empty, error) { return Empty{}, store.Projects.Remove(tx, name) })
}

package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// In this file, a model's name may end in "@" and a version's ID or alias. Without that it means the default version.

// DescribeVersion has edit change what describes a model and one of its versions. An etag, if given, must be current.
func (s *Service) DescribeVersion(
	ctx context.Context, name ebb.Name, etag ebb.ETag, edit func(model *ebb.Metadata, versionDescription *string), opt Options,
) (ModelView, error) {
	return s.changeVersion(ctx, deployerAct("DescribeVersion", name), opt, func(tx *store.Tx, v *ModelView) error {
		if err := v.Model.ETag(v.Version).Check(name, etag); err != nil {
			return err
		}
		edit(&v.Model.Metadata, &v.Version.Description)
		return cmp.Or(append(v.Model.Validate(), v.Version.Validate()...).Err(), store.ModelVersions.Put(tx, v.Version.Name, v.Version))
	})
}

// MergeAliases changes a version's aliases, as ebb.Aliases.Merge does.
func (s *Service) MergeAliases(ctx context.Context, name ebb.Name, changes []string, opt Options) (ModelView, error) {
	return s.changeVersion(ctx, deployerAct("MergeAliases", name), opt, func(_ *store.Tx, v *ModelView) error {
		return v.Model.Aliases.Merge(v.Version.Name, changes)
	})
}

// DeleteVersion deletes any version but the default. Deployments hold copies, so they carry on.
func (s *Service) DeleteVersion(ctx context.Context, name ebb.Name, opt Options) (ModelView, error) {
	return s.changeVersion(ctx, deployerAct("DeleteVersion", name), opt, func(tx *store.Tx, v *ModelView) error {
		m, version := &v.Model, v.Version.Name
		if m.Aliases.Resolve(m.Name) == version {
			return ebb.Errorf(ebb.FailedPrecondition, "version %s is the default of model %q. Give the alias %q to another version, or delete the model.",
				version.Version(), m.Name.ID(), ebb.DefaultAlias)
		}
		m.Aliases.Drop(version)
		if err := store.ModelVersions.Delete(tx, version); err != nil {
			return err
		}
		left, err := store.ModelVersions.List(tx, m.Name.At(""))
		if err != nil {
			return err
		}
		latest := slices.MaxFunc(left, func(a, b ebb.ModelVersion) int {
			return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name)) // as numbers
		})
		m.VersionName, m.Runtime = latest.Name, latest.Runtime
		return nil
	})
}

func (s *Service) changeVersion(ctx context.Context, a act, opt Options, change func(*store.Tx, *ModelView) error) (ModelView, error) {
	return command(ctx, s, a, opt, func(tx *store.Tx) (ModelView, error) {
		v, err := viewModel(tx, a.target)
		if err != nil {
			return v, err
		}
		v.Model.Times = s.updated(v.Model.Times)
		if err := change(tx, &v); err != nil {
			return v, err
		}
		return v, store.Models.Put(tx, v.Model.Name, v.Model)
	})
}

package service

import (
	"cmp"
	"context"
	"maps"
	"strconv"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateModel registers a model and its first version.
func (s *Service) CreateModel(ctx context.Context, parent ebb.Name, id string, m ebb.Model, opt Options) (ebb.Model, error) {
	return s.createModel(ctx, parent, id, Upload{Model: m}, opt)
}

func (s *Service) createModel(ctx context.Context, parent ebb.Name, id string, u Upload, opt Options) (ebb.Model, error) {
	return command(ctx, s, deployerAct("CreateModel", ebb.KindModel.Name(parent, id)), opt, func(tx *store.Tx) (m ebb.Model, err error) {
		m = u.Model
		if m.Name, err = newName(ebb.KindModel, parent, id, u.validate()); err != nil {
			return m, err
		}
		m.Aliases, m.Times = nil, s.created()
		if err := addVersion(tx, s.Caller(ctx), &m, u.VersionNotes, append([]string{ebb.DefaultAlias}, u.Aliases...)); err != nil {
			return m, err
		}
		return m, store.Models.Create(tx, m.Name, m)
	})
}

// UpdateModel replaces a model's fields. A change to what runs adds a version, which becomes the default;
// deployments keep the one they have.
func (s *Service) UpdateModel(ctx context.Context, name ebb.Name, m ebb.Model, opt Options) (ebb.Model, error) {
	return command(ctx, s, deployerAct("UpdateModel", name), opt, func(tx *store.Tx) (ebb.Model, error) {
		return store.Models.Update(tx, name, func(old *ebb.Model) (err error) {
			if err := m.Validate().Err(); err != nil {
				return err
			}
			m.Name, m.VersionName, m.Aliases, m.Times = name, old.VersionName, old.Aliases, s.updated(old.Times)
			if !m.Equal(old.Runtime) {
				err = cmp.Or(mayChange(s.Caller(ctx), *old), addVersion(tx, s.Caller(ctx), &m, ebb.VersionNotes{}, []string{ebb.DefaultAlias}))
			}
			*old = m
			return err
		})
	})
}

// Upload is a model version, with what describes it and its model.
type Upload struct {
	Model ebb.Model
	ebb.VersionNotes
	Aliases []string
}

func (u Upload) validate() ebb.Violations { return append(u.Model.Validate(), u.Validate()...) }

// UploadModel is CreateModel with notes and aliases for the first version. With no ID, the model is given one.
func (s *Service) UploadModel(ctx context.Context, parent ebb.Name, id string, u Upload, opt Options) (ebb.Model, error) {
	id = cmp.Or(id, "model-"+randomNumber(12))
	return s.createModel(ctx, parent, id, u, opt)
}

// UploadVersion adds a version, even one that runs the same as the last. The model keeps its display name and
// description, and gains the labels.
func (s *Service) UploadVersion(ctx context.Context, name ebb.Name, u Upload, opt Options) (ebb.Model, error) {
	return command(ctx, s, deployerAct("UpdateModel", name), opt, func(tx *store.Tx) (ebb.Model, error) {
		return store.Models.Update(tx, name, func(m *ebb.Model) error {
			if err := mayChange(s.Caller(ctx), *m); err != nil {
				return err
			}
			labels := ebb.Labels{}
			maps.Copy(labels, m.Labels)
			maps.Copy(labels, u.Model.Labels)
			m.Labels, m.Runtime, m.Times = labels, u.Model.Runtime, s.updated(m.Times)
			u.Model = *m
			if err := u.validate().Err(); err != nil {
				return err
			}
			return addVersion(tx, s.Caller(ctx), m, u.VersionNotes, u.Aliases)
		})
	})
}

// mayChange keeps what a model runs in an admin's hands, once it reaches a host.
func mayChange(caller *ebb.Caller, m ebb.Model) error {
	if m.ReachesHost() && !caller.Holds(ebb.RightAdminister, "") {
		return caller.Refuse("model %q runs a command on a host or reads its disk, so only an admin of all projects may change what it runs", m.Name.ID())
	}
	return nil
}

// addVersion stores what m runs as its latest version. The caller stores m.
func addVersion(tx *store.Tx, caller *ebb.Caller, m *ebb.Model, notes ebb.VersionNotes, aliases []string) error {
	mayRun := allowed(tx, caller, m.Name, func(a ebb.Allowance) error { return a.CheckRuntime(m.Runtime) })
	if err := cmp.Or(mayRun, m.Container.SecretUses().CheckProject(m.Name.Project()), readsAdminsSecrets(tx, m.Container)); err != nil {
		return err
	}
	last, _, err := store.VersionCounters.Find(tx, m.Name)
	if err != nil {
		return err
	}
	m.VersionName = m.Name.At(strconv.Itoa(last + 1))
	if m.Aliases == nil {
		m.Aliases = ebb.Aliases{}
	}
	version := ebb.ModelVersion{
		Name: m.VersionName, DisplayName: cmp.Or(m.DisplayName, m.Name.ID()),
		Runtime: m.Runtime, VersionNotes: notes, CreateTime: m.UpdateTime,
	}
	return cmp.Or(m.Aliases.Merge(version.Name, aliases),
		store.VersionCounters.Put(tx, m.Name, last+1), store.ModelVersions.Put(tx, version.Name, version))
}

// DeleteModel deletes a model and its versions. Deployments hold copies, so they carry on.
func (s *Service) DeleteModel(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, deployerAct("DeleteModel", name), opt, func(tx *store.Tx) (Empty, error) {
		return Empty{}, cmp.Or(store.Models.Remove(tx, name), store.ModelVersions.DeleteAll(tx, name.At("")))
	})
}

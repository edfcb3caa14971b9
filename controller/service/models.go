package service

import (
	"cmp"
	"context"
	"strconv"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateModel registers a model and its first version.
func (s *Service) CreateModel(ctx context.Context, parent ebb.Name, id string, m ebb.Model, opt Options) (ebb.Model, error) {
	return command(ctx, s, opt, func(tx *store.Tx) (_ ebb.Model, err error) {
		if m.Name, err = newName(ebb.KindModel, parent, id, m.Validate()); err != nil {
			return m, err
		}
		m.Times = s.created()
		if m.VersionName, err = addVersion(tx, m); err != nil {
			return m, err
		}
		return m, store.Models.Create(tx, m.Name, m)
	})
}

// UpdateModel replaces a model's fields. A change to what runs adds a version; deployments keep the one they have.
func (s *Service) UpdateModel(ctx context.Context, name ebb.Name, m ebb.Model, opt Options) (ebb.Model, error) {
	return command(ctx, s, opt, func(tx *store.Tx) (ebb.Model, error) {
		return store.Models.Update(tx, name, func(old *ebb.Model) (err error) {
			if err := m.Validate().Err(); err != nil {
				return err
			}
			m.Name, m.VersionName, m.Times = name, old.VersionName, s.updated(old.Times)
			if !m.Equal(old.Runtime) {
				m.VersionName, err = addVersion(tx, m)
			}
			*old = m
			return err
		})
	})
}

func addVersion(tx *store.Tx, m ebb.Model) (ebb.Name, error) {
	last, _, err := store.VersionCounters.Find(tx, m.Name)
	if err != nil {
		return "", err
	}
	version := ebb.ModelVersion{
		Name: m.Name.At(strconv.Itoa(last + 1)), DisplayName: cmp.Or(m.DisplayName, m.Name.ID()),
		Runtime: m.Runtime, CreateTime: m.UpdateTime,
	}
	return version.Name, cmp.Or(store.VersionCounters.Put(tx, m.Name, last+1), store.ModelVersions.Put(tx, version.Name, version))
}

// DeleteModel deletes a model and its versions. Deployments hold copies, so they carry on.
func (s *Service) DeleteModel(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, opt, func(tx *store.Tx) (Empty, error) {
		return Empty{}, cmp.Or(store.Models.Remove(tx, name), store.ModelVersions.DeleteAll(tx, name.At("")))
	})
}

package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateSecret stores a secret. Deployments that still use a deleted one of the same name get its value.
func (s *Service) CreateSecret(ctx context.Context, project ebb.Name, id string, given ebb.Secret, opt Options) (ebb.Secret, error) {
	return s.writeSecret(ctx, deployerAct("CreateSecret", ebb.KindSecret.Name(project, id)), given.Value, opt, func(tx *store.Tx) (_ ebb.Secret, err error) {
		broken := given.Validate()
		if given.Value == "" {
			broken.Add("value", "is required")
		}
		created := ebb.Secret{Metadata: given.Metadata, Times: s.created()}
		if created.Name, err = newName(ebb.KindSecret, project, id, broken); err != nil {
			return created, err
		}
		if err := s.setValue(tx, s.Caller(ctx), &created, given); err != nil {
			return created, err
		}
		return created, store.Secrets.Create(tx, created.Name, created)
	})
}

// UpdateSecret replaces what describes a secret, and its value if one is given. Replicas keep the value that they
// started with.
func (s *Service) UpdateSecret(ctx context.Context, name ebb.Name, given ebb.Secret, opt Options) (ebb.Secret, error) {
	return s.writeSecret(ctx, deployerAct("UpdateSecret", name), given.Value, opt, func(tx *store.Tx) (ebb.Secret, error) {
		return store.Secrets.Update(tx, name, func(old *ebb.Secret) error {
			old.Metadata, old.Times = given.Metadata, s.updated(old.Times)
			if err := given.Validate().Err(); err != nil || given.Value == "" {
				return err
			}
			return s.setValue(tx, s.Caller(ctx), old, given)
		})
	})
}

func (s *Service) setValue(tx *store.Tx, caller *ebb.Caller, stored *ebb.Secret, given ebb.Secret) error {
	if strings.TrimSpace(given.Value.Text()) == "" {
		return ebb.Invalid("value", "holds only white space")
	}
	stored.ValueVersion, stored.ValueTime = given.ValueVersion, stored.UpdateTime
	if stored.ContainersOnly = !caller.Holds(ebb.RightAdminister, ""); stored.ContainersOnly {
		if err := feedsNoProcess(tx, caller, stored.Name); err != nil {
			return err
		}
	}
	return s.Vault.Put(tx, stored.Name, given.Value)
}

// writeSecret is a command whose request may hold a value. A plain hash of it in the receipt would let whoever has
// the database test guesses. Replicas that could not start for want of the value are tried again at once.
func (s *Service) writeSecret(
	ctx context.Context, a act, value ebb.Confidential, opt Options, fn func(*store.Tx) (ebb.Secret, error),
) (_ ebb.Secret, err error) {
	if err := s.permit(ctx, a, opt); err != nil {
		return ebb.Secret{}, err
	}
	if value != "" {
		a.detail = "value"
		if opt.Fingerprint, err = s.Vault.Blind(ctx, opt.Fingerprint); err != nil {
			return ebb.Secret{}, err
		}
	}
	return changeCapacity(ctx, s, a, opt, fn)
}

// feedsNoProcess refuses a secret that a process on a host reads, as its value could steer that process.
func feedsNoProcess(tx *store.Tx, caller *ebb.Caller, name ebb.Name) error {
	versions, err := store.ModelVersions.List(tx, name.Parent()+"/")
	deployments, listErr := store.Deployments.List(tx, "")
	for _, d := range deployments {
		versions = append(versions, d.Version, d.Wanted().Version)
	}
	for _, v := range versions {
		if v.Container.Image == "" && slices.Contains(v.Container.SecretUses().Names(), name) {
			return caller.Refuse("%s runs on a host and reads secret %q, so only an admin of all projects may set its value", v.Name, name.ID())
		}
	}
	return cmp.Or(err, listErr)
}

// readsAdminsSecrets is the same rule for a secret that comes before its model. Anyone who may deploy could otherwise
// delete the model, set the value, and wait for the admin's next apply.
func readsAdminsSecrets(tx *store.Tx, c ebb.Container) error {
	if c.Image != "" {
		return nil
	}
	for _, name := range c.SecretUses().Names() {
		if stored, _, err := store.Secrets.Find(tx, name); err != nil {
			return err
		} else if stored.ContainersOnly {
			return ebb.Errorf(ebb.FailedPrecondition, "a model with no image runs on a host, and the value of secret %q, which could steer it, "+
				"was not set by an admin of all projects. As one, set the value again first.", name.ID())
		}
	}
	return nil
}

// DeleteSecret deletes a secret. The deployments that use it keep its value, so they carry on; no other can get it.
func (s *Service) DeleteSecret(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, deployerAct("DeleteSecret", name), opt, func(tx *store.Tx) (Empty, error) {
		return Empty{}, cmp.Or(store.Secrets.Remove(tx, name), secret.Sweep(tx, name.Parent()+"/"))
	})
}

// noteSecrets records each secret that a model version names and that does not exist.
func noteSecrets(tx *store.Tx, broken *ebb.Violations, version ebb.ModelVersion) error {
	for _, name := range version.Container.SecretUses().Names() {
		if _, err := store.Secrets.Get(tx, name); note(broken, "model", err) != nil {
			return err
		}
	}
	return nil
}

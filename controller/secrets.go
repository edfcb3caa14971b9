package controller

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// SecretKeys returns the file that holds the keys of the secrets.
func (c Config) SecretKeys() secret.KeyFile {
	return secret.KeyFile(cmp.Or(c.SecretKeyFile, filepath.Join(string(c.DataDir), "secret-key")))
}

func (c Config) vault(db *store.Store) secret.Vault {
	return secret.Vault{Store: db, KeyFile: c.SecretKeys()}
}

// prepareVault only warns of a missing key, because what runs already, or names no secret, must still be served.
func (c Config) prepareVault(ctx context.Context, db *store.Store) {
	if err := c.vault(db).Prepare(ctx); err != nil {
		c.Log.Warn("this controller can neither store a secret nor start a replica that needs one", "error", err)
	}
}

// WithVault runs fn on the secrets in the configured database, whether or not a controller is running.
func (c Config) WithVault(ctx context.Context, fn func(secret.Vault) error) error {
	if err := c.DataDir.checkUsed(c.DatabaseURL); err != nil {
		return err
	}
	db, err := c.DataDir.openStore(ctx, c.DatabaseURL)
	if err != nil {
		return err
	}
	return errors.Join(fn(c.vault(db)), db.Close())
}

// Launch gives a replica the values that its secrets have now.
func (p *pools) Launch(ctx context.Context, spec pool.Spec) (err error) {
	if spec.Secrets, err = p.resolve(ctx, spec.Version); err != nil {
		return err
	}
	if spec.Settings.Kind() == ebb.PoolKubernetes {
		if spec.PrivateImage, err = p.private(ctx, spec.Version.Container); err != nil {
			return err
		}
	}
	return p.Set.Launch(ctx, spec)
}

// resolve refuses for good what a full pool has nothing to do with, or a rollout would stop a good replica to make room.
func (p *pools) resolve(ctx context.Context, version ebb.ModelVersion) (ebb.SecretValues, error) {
	values, err := p.vault.Resolve(ctx, version)
	if code := ebb.CodeOf(err); code == ebb.FailedPrecondition || code == ebb.NotFound || code == ebb.InvalidArgument {
		return nil, pool.Unfit("%v", err)
	}
	return values, err
}

// private reports whether a cluster's node may have got a model's image with a secret, its own or any other model's.
func (p *pools) private(ctx context.Context, c ebb.Container) (bool, error) {
	repository := docker.Repository(c.Image)
	if repository == "" || repository == docker.Repository("sha256") {
		return true, nil // it names an image by its ID, which may be any
	}
	return p.vault.PrivateRepository(ctx, repository, c.SecretUses().ImagePull != "")
}

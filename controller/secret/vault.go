// Package secret keeps secrets' values in the store, encrypted under a key that is not there.
//
// The store names the one key that encrypts them all, and a file holds it, beside any older or newer ones. The file
// is read at each use, so a key can be added, restored or rotated while the controller runs.
package secret

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Vault is safe for concurrent use. If the key is not to be had, it gives ebb.FailedPrecondition and changes nothing.
type Vault struct {
	Store   *store.Store
	KeyFile KeyFile
}

// Prepare checks that the key is there. At an installation's first start it takes the file's newest, or makes the file.
func (v Vault) Prepare(ctx context.Context) error {
	return v.Store.Write(ctx, func(tx *store.Tx) error {
		_, err := v.writingKey(tx)
		return err
	})
}

func (v Vault) writingKey(tx *store.Tx) (key, error) {
	id, err := tx.SecretKeyID()
	if err != nil {
		return key{}, err
	}
	if id != "" {
		return v.find(id)
	}
	keys, _, err := v.KeyFile.read()
	if errors.Is(err, fs.ErrNotExist) {
		if _, err = v.KeyFile.Add(); err == nil {
			keys, _, err = v.KeyFile.read()
		}
	}
	if err != nil {
		return key{}, ebb.Errorf(ebb.FailedPrecondition, "the controller has no key to encrypt secrets with: %v. Check its --secret-key-file", err)
	}
	newest := keys[len(keys)-1]
	return newest, tx.SetSecretKeyID(newest.id())
}

func (v Vault) find(id string) (key, error) {
	keys, _, err := v.KeyFile.read()
	if i := slices.IndexFunc(keys, func(k key) bool { return k.id() == id }); i >= 0 {
		return keys[i], nil
	}
	if err == nil {
		err = errors.New(string(v.KeyFile) + " holds only other keys")
	}
	return key{}, ebb.Errorf(ebb.FailedPrecondition, "secrets are encrypted under the key %s, which this controller lacks: %v. "+
		"Put the key file from another controller or a backup there, which takes no restart. If it is lost, see `ebb admin secret-key rotate --help`", id, err)
}

// Put sets a secret's value.
func (v Vault) Put(tx *store.Tx, name ebb.Name, value ebb.Confidential) error {
	k, err := v.writingKey(tx)
	if err != nil {
		return err
	}
	return store.SealedSecrets.Put(tx, name, store.SealedSecret{Name: name, Ciphertext: k.seal(name, value)})
}

// Blind replaces a digest of something secret with one that is no help in guessing it without the key.
func (v Vault) Blind(ctx context.Context, digest string) (blinded string, err error) {
	err = v.Store.Write(ctx, func(tx *store.Tx) error {
		k, err := v.writingKey(tx)
		blinded = hex.EncodeToString(k.derive("digest " + digest))
		return err
	})
	return blinded, err
}

// Resolve returns the present values of the secrets that a model version names.
func (v Vault) Resolve(ctx context.Context, version ebb.ModelVersion) (ebb.SecretValues, error) {
	uses := version.Container.SecretUses()
	names := uses.Names()
	if len(names) == 0 {
		return nil, nil
	}
	if err := uses.CheckProject(version.Name.Project()); err != nil {
		return nil, err
	}
	return store.View(ctx, v.Store, func(tx *store.Tx) (ebb.SecretValues, error) {
		id, err := tx.SecretKeyID()
		if err != nil {
			return nil, err
		}
		k, err := v.find(id)
		if err != nil {
			return nil, err
		}
		values := ebb.SecretValues{}
		for _, name := range names {
			sealed, err := store.SealedSecrets.Get(tx, name)
			if err != nil {
				return nil, err
			}
			if values[name], err = k.open(name, sealed.Ciphertext); err != nil {
				return nil, err
			}
		}
		return values, nil
	})
}

// Sweep erases the values of deleted secrets under prefix, unless a deployment may yet start a replica that needs them.
func Sweep(tx *store.Tx, prefix ebb.Name) error {
	all, err := store.SealedSecrets.List(tx, prefix)
	if err != nil || len(all) == 0 {
		return err
	}
	secrets, err := store.Secrets.List(tx, prefix)
	if err != nil || len(secrets) == len(all) {
		return err
	}
	deployments, err := store.Deployments.List(tx, "") // one in any project may run this project's model
	if err != nil {
		return err
	}
	kept := map[ebb.Name]bool{}
	for _, s := range secrets {
		kept[s.Name] = true
	}
	for _, d := range slices.DeleteFunc(deployments, ebb.Deployment.Ended) {
		for _, name := range slices.Concat(d.Version.Container.SecretUses().Names(), d.Wanted().Version.Container.SecretUses().Names()) {
			kept[name] = true
		}
	}
	for _, sealed := range slices.DeleteFunc(all, func(s store.SealedSecret) bool { return kept[s.Name] }) {
		if err := store.SealedSecrets.Delete(tx, sealed.Name); err != nil {
			return err
		}
	}
	return nil
}

// PrivateRepository reports whether an image repository has ever been pulled from with a secret, as it is about to be if pulling is set.
func (v Vault) PrivateRepository(ctx context.Context, repository string, pulling bool) (bool, error) {
	known, err := store.View(ctx, v.Store, func(tx *store.Tx) (bool, error) {
		_, found, err := store.PrivateRepositories.Find(tx, ebb.Name(repository))
		return found, err
	})
	if err != nil || known || !pulling {
		return known, err
	}
	return true, v.Store.Write(ctx, func(tx *store.Tx) error { return store.PrivateRepositories.Put(tx, ebb.Name(repository), struct{}{}) })
}

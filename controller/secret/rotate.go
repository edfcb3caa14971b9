package secret

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Rotation is what Rotate did.
type Rotation struct {
	KeyID     string
	Encrypted int
	Forgotten []ebb.Name
}

// Rotate encrypts every value under the file's newest key. That is one transaction and leaves the file alone, so a
// crash leaves either all or none of them done. With forget, it deletes the secrets whose values it cannot read.
func (v Vault) Rotate(ctx context.Context, forget bool) (r Rotation, err error) {
	keys, _, err := v.KeyFile.read()
	if err != nil {
		return r, err
	}
	newest := keys[len(keys)-1]
	r.KeyID = newest.id()
	err = v.Store.Write(ctx, func(tx *store.Tx) error { return v.rotate(tx, newest, forget, &r) })
	return r, err
}

func (v Vault) rotate(tx *store.Tx, newest key, forget bool, r *Rotation) error {
	id, err := tx.SecretKeyID()
	if err != nil {
		return err
	}
	if id == newest.id() {
		return ebb.Errorf(ebb.FailedPrecondition, "the secrets are already encrypted under %s, the newest key in %s. "+
			"Add another with `ebb admin secret-key add`", id, v.KeyFile)
	}
	all, err := store.SealedSecrets.List(tx, "")
	if err != nil {
		return err
	}
	old, lost := v.find(id)
	for _, sealed := range all {
		switch value, err := old.open(sealed.Name, sealed.Ciphertext); {
		case lost == nil && err == nil:
			r.Encrypted++
			sealed.Ciphertext = newest.seal(sealed.Name, value)
			if err := store.SealedSecrets.Put(tx, sealed.Name, sealed); err != nil {
				return err
			}
		case forget:
			r.Forgotten = append(r.Forgotten, sealed.Name)
			if err := cmp.Or(store.Secrets.Delete(tx, sealed.Name), store.SealedSecrets.Delete(tx, sealed.Name)); err != nil {
				return err
			}
		default:
			return cmp.Or(lost, err)
		}
	}
	for _, name := range r.Forgotten {
		err = cmp.Or(err, tx.AuditDirect(ebb.AuditEntry{Action: "DeleteSecret", Project: name.Project(), Target: name, Detail: "unreadable"}))
	}
	return cmp.Or(err, tx.AuditDirect(ebb.AuditEntry{Action: "RotateSecretKey", Detail: newest.id()}), tx.SetSecretKeyID(newest.id()))
}

// Status says which key is in use, and which the file holds.
type Status struct {
	InUse  string // empty before the first start
	InFile []string
	Values int
}

// Status returns what it could find out, with an error unless the key in use is in the file.
func (v Vault) Status(ctx context.Context) (s Status, err error) {
	keys, _, _ := v.KeyFile.read() // find says what is wrong
	for _, k := range keys {
		s.InFile = append(s.InFile, k.id())
	}
	err = v.Store.Read(ctx, func(tx *store.Tx) error {
		all, err := store.SealedSecrets.List(tx, "")
		if s.Values = len(all); err == nil {
			s.InUse, err = tx.SecretKeyID()
		}
		return err
	})
	if err == nil && s.InUse != "" {
		_, err = v.find(s.InUse)
	}
	return s, err
}

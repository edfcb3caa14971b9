package store

import "github.com/ebb-serving/terraform-provider-ebb/internal/ebb"

// The tables of secrets. A value outlives its deleted secret for as long as a deployment needs it.
var (
	Secrets       = Table[ebb.Secret]{"secrets", "secret"} // never with a value
	SealedSecrets = Table[SealedSecret]{"sealed_secrets", "value of secret"}
	// PrivateRepositories are those from which a cluster has been asked to pull with a secret.
	PrivateRepositories = Table[struct{}]{"private_repositories", "image repository"}
)

// SealedSecret is a secret's value, encrypted under the key that SecretKeyID names.
type SealedSecret struct {
	Name       ebb.Name `json:"name"`
	Ciphertext []byte   `json:"ciphertext"`
}

const secretKeyID = "secret-key-id"

// SecretKeyID says which key encrypts the secrets. It is empty until a controller has chosen one.
func (tx *Tx) SecretKeyID() (string, error) {
	id, _, err := installation.Find(tx, secretKeyID)
	return id, err
}

// SetSecretKeyID goes in the transaction that encrypts every value under that key.
func (tx *Tx) SetSecretKeyID(id string) error { return installation.Put(tx, secretKeyID, id) }

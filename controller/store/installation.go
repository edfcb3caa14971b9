package store

import (
	"context"
	"crypto/rand"
	"strings"
)

var installation = Table[string]{"installation", "installation"}

// InstallationID returns 26 random lower-case letters and digits that mark what these controllers own, in a cluster or a cloud.
// It is made at the first call, and travels with a backup.
func (s *Store) InstallationID(ctx context.Context) (id string, err error) {
	err = s.Write(ctx, func(tx *Tx) (err error) {
		if id, _, err = installation.Find(tx, "id"); err != nil || id != "" {
			return err
		}
		id = strings.ToLower(rand.Text()[:26])
		return installation.Put(tx, "id", id)
	})
	return id, err
}

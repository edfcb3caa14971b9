package controller

import (
	"context"
	"fmt"
	"io"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Backup streams the state to w, whether or not controllers are running. It migrates nothing, so a new release can
// back up what an old one still uses.
func (d DataDir) Backup(ctx context.Context, databaseURL string, w io.Writer) (err error) {
	var s *store.Store
	if databaseURL != "" {
		s, err = store.ConnectPostgres(databaseURL)
	} else if err = d.checkUsed(databaseURL); err == nil {
		s, err = store.Connect(d.database())
	}
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Backup(ctx, w)
}

// Restored is the result of a Restore.
type Restored struct {
	store.Restored
	TokenWorks bool // the folder's admin token is the backup's
}

// Restore puts a backup in place of the state, whether or not controllers are running.
func (d DataDir) Restore(ctx context.Context, databaseURL string, backup io.Reader, replace bool) (result Restored, err error) {
	s, err := d.openStore(ctx, databaseURL)
	if err != nil {
		return result, err
	}
	defer s.Close()
	if result.Restored, err = s.Restore(ctx, backup, replace); err != nil {
		return result, err
	}
	// The audit record has gone back too, and would otherwise have a gap with no word of why.
	if err := s.Write(ctx, func(tx *store.Tx) error { return tx.AuditDirect(ebb.AuditEntry{Action: "Restore"}) }); err != nil {
		return result, fmt.Errorf("the backup is restored, but the audit record does not say so: %w", err)
	}
	if tokens, err := auth.New(ctx, s, d.TokenFile(), auth.DefaultTrust); err == nil {
		token, _ := textfile.Read(d.TokenFile()) // a missing one does not work
		_, err = tokens.Identify("Bearer " + string(token))
		result.TokenWorks = err == nil
	}
	return result, nil
}

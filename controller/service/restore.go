package service

import (
	"context"
	"io"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// LatestRestore returns the latest restore, with what has turned up that its backup does not know.
func (s *Service) LatestRestore(ctx context.Context) (ebb.Restore, error) {
	return view(ctx, s, "", (*store.Tx).LatestRestore)
}

// ConfirmRestore has whatever runs with no record removed, now and from now on. The pools find that out when they next ask.
func (s *Service) ConfirmRestore(ctx context.Context, opt Options) (ebb.Restore, error) {
	return command(ctx, s, adminAct("ConfirmRestore", ""), opt, func(tx *store.Tx) (ebb.Restore, error) {
		if err := tx.ConfirmRestore(s.now()); err != nil {
			return ebb.Restore{}, err
		}
		return tx.LatestRestore()
	})
}

// Backup returns a function that writes all of the state. Taking it is audited, though it changes nothing.
func (s *Service) Backup(ctx context.Context) (func(io.Writer) error, error) {
	a := adminAct("GetBackup", "")
	if err := s.permit(ctx, a, Options{}); err != nil {
		return nil, err
	}
	_ = s.Store.Write(ctx, func(tx *store.Tx) error { return s.audit(ctx, tx, a) }) // a full disk is just when a backup is wanted
	return func(w io.Writer) error { return s.Store.Backup(ctx, w) }, nil
}

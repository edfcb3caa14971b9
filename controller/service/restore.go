package service

import (
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// LatestRestore returns the latest restore, with what has turned up that its backup does not know.
func (s *Service) LatestRestore(ctx context.Context) (ebb.Restore, error) {
	return store.View(ctx, s.Store, (*store.Tx).LatestRestore)
}

// ConfirmRestore has whatever runs with no record removed, now and from now on. The pools find that out when they next ask.
func (s *Service) ConfirmRestore(ctx context.Context, opt Options) (ebb.Restore, error) {
	return command(ctx, s, opt, func(tx *store.Tx) (ebb.Restore, error) {
		if err := tx.ConfirmRestore(s.now()); err != nil {
			return ebb.Restore{}, err
		}
		return tx.LatestRestore()
	})
}

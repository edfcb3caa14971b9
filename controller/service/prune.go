package service

import (
	"cmp"
	"context"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
)

// How long records of past requests are kept.
const (
	ReceiptLifetime   = 24 * time.Hour
	OperationLifetime = 7 * 24 * time.Hour
)

// Prune deletes old receipts, operations, tokens and audit entries, and the values of deleted secrets that nothing needs any more.
func (s *Service) Prune(ctx context.Context) error {
	now := s.Now()
	return s.Store.Write(ctx, func(tx *store.Tx) error {
		receipts, err := store.Receipts.List(tx, "")
		if err != nil {
			return err
		}
		for _, r := range receipts {
			if now.Sub(r.Time) > ReceiptLifetime {
				if err := store.Receipts.Delete(tx, receiptName(r.RequestID)); err != nil {
					return err
				}
			}
		}
		operations, err := store.Operations.List(tx, "")
		if err != nil {
			return err
		}
		for _, op := range operations {
			if op.Done && now.Sub(op.UpdateTime) > OperationLifetime {
				if err := store.Operations.Delete(tx, op.Name); err != nil {
					return err
				}
			}
		}
		_, err = s.pruneTokens(tx, "")
		return cmp.Or(err, tx.PruneAudit(now.Add(-AuditLifetime)), secret.Sweep(tx, ""))
	})
}

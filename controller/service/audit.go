package service

import (
	"context"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// AuditLifetime is how long an entry of the audit record is kept.
const AuditLifetime = 400 * 24 * time.Hour

func (s *Service) audit(ctx context.Context, tx *store.Tx, a act) error {
	if a.name == "" {
		return nil
	}
	entry := ebb.AuditEntry{Time: s.now(), Caller: s.Caller(ctx).Name, Action: a.name, Target: a.target, Detail: a.detail}
	if a.scope.InProject() {
		entry.Project = a.scope.Project()
	}
	return tx.AddAudit(entry)
}

// ListAudit returns who changed what in a project, or anywhere if that is empty, the newest first.
func (s *Service) ListAudit(ctx context.Context, project ebb.Name, p Paging) (ebb.Page[ebb.AuditEntry], error) {
	if err := s.permit(ctx, adminAct("", project), Options{ValidateOnly: true}); err != nil {
		return ebb.Page[ebb.AuditEntry]{}, err
	}
	return store.View(ctx, s.Store, func(tx *store.Tx) (ebb.Page[ebb.AuditEntry], error) {
		return store.Audit.Page(tx, store.AuditPrefix(project), p.Token, p.Limit())
	})
}

package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The number of log lines that are returned for each replica.
const (
	DefaultLogLines = 100
	MaxLogLines     = 10_000
)

// Logs returns the last lines of each of a deployment's replicas.
func (s *Service) Logs(ctx context.Context, deployment ebb.Name, lines int) (ebb.Page[ebb.ReplicaLog], error) {
	page := ebb.Page[ebb.ReplicaLog]{Items: []ebb.ReplicaLog{}}
	replicas, err := view(ctx, s, deployment, func(tx *store.Tx) ([]ebb.Replica, error) {
		if _, err := store.Deployments.Get(tx, deployment); err != nil {
			return nil, err
		}
		return store.Replicas.List(tx, deployment+"/")
	})
	if err != nil {
		return page, err
	}
	for _, r := range replicas {
		tail, err := s.Pool.Logs(ctx, r.ID, min(cmp.Or(lines, DefaultLogLines), MaxLogLines))
		if err != nil {
			return page, err
		}
		page.Items = append(page.Items, ebb.ReplicaLog{Replica: r.ID, Lines: tail.Lines()})
	}
	return page, nil
}

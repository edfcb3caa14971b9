package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The number of log lines that are returned for each replica.
const (
	DefaultLogLines = 100
	MaxLogLines     = 10_000
)

// GetDeployment returns a deployed model with the settings that are in force.
func (s *Service) GetDeployment(ctx context.Context, name ebb.Name) (ebb.DeployedModel, error) {
	d, err := Get(ctx, s, store.Deployments, name)
	return d.DeployedModel, err
}

// ListDeployments returns the deployed models of an endpoint or a project.
func (s *Service) ListDeployments(ctx context.Context, parent ebb.Name, p Paging) (ebb.Page[ebb.DeployedModel], error) {
	records, err := List(ctx, s, store.Deployments, parent+"/", p)
	page := ebb.Page[ebb.DeployedModel]{Items: []ebb.DeployedModel{}, NextPageToken: records.NextPageToken}
	for _, d := range records.Items {
		page.Items = append(page.Items, d.DeployedModel)
	}
	return page, err
}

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
		page.Items = append(page.Items, ebb.ReplicaLog{Replica: r.ID, Lines: append([]string{}, tail...)})
	}
	return page, nil
}

// Usage returns a project's running time on the days that start with period, such as "2027-01". Replicas that
// still run count up to now.
func (s *Service) Usage(ctx context.Context, project ebb.Name, period string) (ebb.Page[ebb.Usage], error) {
	if err := ebb.CheckPeriod(period); err != nil {
		return ebb.Page[ebb.Usage]{}, ebb.Invalid("period", "%v", err)
	}
	return s.usage(ctx, project, ebb.UsagePrefix(project.ID())+ebb.Name(period))
}

// usage returns the running time whose name has one of the prefixes, with that of the replicas that owner has now.
func (s *Service) usage(ctx context.Context, owner ebb.Name, prefixes ...ebb.Name) (ebb.Page[ebb.Usage], error) {
	if err := s.mayView(ctx, owner); err != nil {
		return ebb.Page[ebb.Usage]{}, err
	}
	days := map[ebb.Name]ebb.Usage{}
	err := s.Store.Read(ctx, func(tx *store.Tx) error {
		var usage []ebb.Usage
		for _, prefix := range prefixes {
			booked, err := store.Usage.List(tx, prefix)
			if err != nil {
				return err
			}
			usage = append(usage, booked...)
		}
		replicas, err := store.Replicas.List(tx, owner+"/")
		for _, r := range replicas {
			if r.Stage != ebb.Stopped {
				usage = append(usage, r.Usage(s.Now())...)
			}
		}
		for _, u := range usage {
			name := u.Name()
			if slices.ContainsFunc(prefixes, func(prefix ebb.Name) bool { return strings.HasPrefix(string(name), string(prefix)) }) {
				days[name] = u.Plus(days[name])
			}
		}
		return err
	})
	page := ebb.Page[ebb.Usage]{Items: []ebb.Usage{}}
	for _, name := range slices.Sorted(maps.Keys(days)) {
		page.Items = append(page.Items, days[name])
	}
	return page, err
}

// ListGateways returns the lone gateways and the standby controllers.
func (s *Service) ListGateways(ctx context.Context) (ebb.Page[ebb.Gateway], error) {
	if err := s.mayView(ctx, ""); err != nil {
		return ebb.Page[ebb.Gateway]{}, err
	}
	return ebb.Page[ebb.Gateway]{Items: s.Gateways.Gateways()}, nil
}

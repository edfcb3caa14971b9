package service

import (
	"context"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// How far back a deployment's history and its usage go, unless the caller says otherwise.
const (
	DefaultSpan = time.Hour
	UsageDays   = 30
)

// Live returns a deployment as it is now: its load, why it has its replicas, and what each of them is doing.
func (s *Service) Live(ctx context.Context, name ebb.Name) (ebb.LiveDeployment, error) {
	return view(ctx, s, name, func(tx *store.Tx) (live ebb.LiveDeployment, err error) {
		d, err := store.Deployments.Get(tx, name)
		if err != nil {
			return live, err
		}
		endpoint, _, err := store.Endpoints.Find(tx, name.Parent())
		if err != nil {
			return live, err
		}
		replicas, err := store.Replicas.List(tx, name+"/")
		live = s.Reconciler.Live(d)
		live.Percent = endpoint.Traffic.Percent(name)
		for _, r := range replicas {
			live.HourlyCost += r.HourlyCost()
		}
		return live, err
	})
}

// History returns the latest span of a deployment's past. Zero means DefaultSpan.
func (s *Service) History(ctx context.Context, name ebb.Name, span ebb.Duration) (ebb.History, error) {
	if span < 0 {
		return ebb.History{}, ebb.Invalid("span", "must be positive, not %s", span)
	}
	if _, err := s.GetDeployment(ctx, name); err != nil {
		return ebb.History{}, err
	}
	return s.Reconciler.History(name, span.Or(DefaultSpan)), nil
}

// DeploymentUsage is Usage for one deployment's last UsageDays days. It reads nothing of the project's other deployments.
func (s *Service) DeploymentUsage(ctx context.Context, name ebb.Name) (ebb.Page[ebb.Usage], error) {
	if _, err := s.GetDeployment(ctx, name); err != nil {
		return ebb.Page[ebb.Usage]{}, err
	}
	prefixes := make([]ebb.Name, UsageDays)
	for ago := range prefixes {
		prefixes[ago] = ebb.Usage{Day: s.now().AddDate(0, 0, -ago).Format(time.DateOnly), Deployment: name}.Name()
	}
	return s.usage(ctx, name, prefixes...)
}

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

// ListGateways returns the lone gateways and the standby controllers.
func (s *Service) ListGateways(ctx context.Context) (ebb.Page[ebb.Gateway], error) {
	if err := s.mayView(ctx, ""); err != nil {
		return ebb.Page[ebb.Gateway]{}, err
	}
	return ebb.Page[ebb.Gateway]{Items: s.Gateways.Gateways()}, nil
}

// Recording returns a deployment's traffic over the last week.
func (s *Service) Recording(ctx context.Context, deployment ebb.Name) (ebb.Recording, error) {
	if err := s.mayView(ctx, deployment); err != nil {
		return ebb.Recording{}, err
	}
	return s.Reconciler.Recording(ctx, deployment)
}

package service

import (
	"context"
	"errors"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// inventory is the records that an overview is made of, as they all were at one moment.
type inventory struct {
	endpoints   []ebb.Endpoint
	deployments []ebb.Deployment
	replicas    []ebb.Replica
	quotas      []ebb.Quota
	pools       []ebb.Pool
}

// Overview returns what runs now.
func (s *Service) Overview(ctx context.Context) (ebb.Overview, error) {
	if err := s.mayViewSome(ctx); err != nil {
		return ebb.Overview{}, err
	}
	all, err := store.View(ctx, s.Store, takeInventory)
	if err != nil {
		return ebb.Overview{}, err
	}
	all.keep(s.Caller(ctx))
	return ebb.Overview{Time: s.now(), Endpoints: s.summariseEndpoints(all), Pools: all.summarisePools(), Quotas: all.quotaUse()}, nil
}

func takeInventory(tx *store.Tx) (all inventory, _ error) {
	var errs [5]error
	all.endpoints, errs[0] = store.Endpoints.List(tx, "")
	all.deployments, errs[1] = store.Deployments.List(tx, "")
	all.replicas, errs[2] = store.Replicas.List(tx, "")
	all.quotas, errs[3] = store.Quotas.List(tx, "")
	all.pools, errs[4] = store.Pools.List(tx, "")
	return all, errors.Join(errs[:]...)
}

// keep drops what the caller may not view. A pool's figures are then those of the caller's own projects.
func (all *inventory) keep(caller *ebb.Caller) {
	hidden := func(name ebb.Name) bool { return !caller.Can(ebb.RightView, name) }
	all.endpoints = slices.DeleteFunc(all.endpoints, func(e ebb.Endpoint) bool { return hidden(e.Name) })
	all.deployments = slices.DeleteFunc(all.deployments, func(d ebb.Deployment) bool { return hidden(d.Name) })
	all.replicas = slices.DeleteFunc(all.replicas, func(r ebb.Replica) bool { return hidden(r.Deployment) })
	all.quotas = slices.DeleteFunc(all.quotas, func(q ebb.Quota) bool { return hidden(q.Name) })
}

func (s *Service) summariseEndpoints(all inventory) []ebb.EndpointSummary {
	costs := map[ebb.Name]float64{}
	for _, r := range all.replicas {
		costs[r.Deployment] += r.HourlyCost()
	}
	deployed := map[ebb.Name][]ebb.DeploymentSummary{}
	for _, d := range all.deployments {
		endpoint := d.Name.Parent()
		deployed[endpoint] = append(deployed[endpoint], s.Reconciler.Summarise(d))
	}
	endpoints := []ebb.EndpointSummary{}
	for _, e := range all.endpoints {
		if ebb.KindEndpoint.Name(e.Name.Parent(), e.Name.ID()) != e.Name {
			continue // a batch job's
		}
		summary := ebb.EndpointSummary{Name: e.Name, DisplayName: e.DisplayName, Deployments: []ebb.DeploymentSummary{}}
		for _, d := range deployed[e.Name] {
			d.Percent, d.HourlyCost = e.Traffic.Percent(d.Name), costs[d.Name]
			summary.Deployments = append(summary.Deployments, d)
		}
		endpoints = append(endpoints, summary)
	}
	return endpoints
}

func (all inventory) summarisePools() (summaries []ebb.PoolSummary) {
	builtIn, pools := ebb.KindPool.Name("", ebb.BuiltInPool), all.pools
	if !slices.ContainsFunc(pools, func(p ebb.Pool) bool { return p.Name == builtIn }) {
		pools = append(pools, ebb.Pool{Name: builtIn})
	}
	held := map[string][]ebb.Replica{}
	for _, r := range all.replicas {
		held[r.Pool] = append(held[r.Pool], r)
	}
	for _, p := range pools {
		summary := ebb.PoolSummary{Name: p.Name, Kind: p.Kind(), MaxReplicas: p.MaxReplicas, Priced: p.HourlyPrices != nil}
		for _, c := range ebb.Claims(held[p.Name.ID()]) {
			summary.Replicas++
			summary.VCPUs += c.Machine.VCPUs
			summary.GPUs += c.Machine.GPUAmount()
		}
		for _, r := range held[p.Name.ID()] {
			summary.HourlyCost += r.HourlyCost()
		}
		summaries = append(summaries, summary)
	}
	return summaries
}

func (all inventory) quotaUse() []ebb.QuotaUse {
	held := map[string][]ebb.Replica{}
	for _, r := range all.replicas {
		project := r.Deployment.Project()
		held[project] = append(held[project], r)
	}
	uses := []ebb.QuotaUse{}
	for _, q := range all.quotas {
		uses = append(uses, q.Use(ebb.Claims(held[q.Name.Project()]))...)
	}
	return uses
}

package reconcile

import (
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// SyncEndpoint makes every gateway's route for an endpoint match the store.
func (r *Reconciler) SyncEndpoint(ctx context.Context, name ebb.Name) error {
	defer r.cfg.Gateway.Settle(ctx)
	r.routing.Lock()
	defer r.routing.Unlock()
	return r.cfg.Store.Read(ctx, func(tx *store.Tx) error {
		endpoint, found, err := store.Endpoints.Find(tx, name)
		if err != nil {
			return err
		}
		if !found {
			r.cfg.Gateway.RemoveEndpoint(name)
			return nil
		}
		route := gateway.Endpoint{Name: name, Limits: endpoint.Limits()}
		for _, share := range endpoint.Traffic.Targets {
			d, found, err := store.Deployments.Find(tx, share.DeployedModel)
			if err != nil {
				return err
			}
			if found && d.State == ebb.Deployed && share.Percent > 0 {
				route.Targets = append(route.Targets, share)
			}
		}
		r.cfg.Gateway.SetEndpoint(route)
		return nil
	})
}

// publish tells the gateway which replicas take requests.
func (a *actor) publish() {
	wanted := a.deployment.Wanted()
	d := gateway.Deployment{
		Name:           a.name,
		Routes:         a.deployment.Version.Container.Routes(a.name),
		MaxConcurrency: wanted.Slots(),
		MaxWait:        wanted.Scaling.MaxWait(),
		Hold:           wanted.Scaling.Zero().HoldTimeout.Std(),
		ScalesToZero:   a.deployment.Scaling.Min() == 0 || wanted.Scaling.Min() == 0,
		StartTime:      a.lastStart.Total(),
		Retired:        a.deployment.Ended(),
	}
	if a.holding {
		d.Hold = max(d.Hold, a.deployment.StartTimeout.Std())
	}
	for _, r := range a.replicas {
		if r.ready() {
			d.Replicas = append(d.Replicas, gateway.Replica{
				ID: r.ID, Address: r.status.Address, Witness: r.status.Witness, Host: r.status.Host,
				Model: r.Version.Name, ModelName: r.Version.DisplayName, Routes: r.routes,
			})
		}
	}
	a.cfg.Gateway.SetDeployment(d)
}

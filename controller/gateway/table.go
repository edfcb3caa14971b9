package gateway

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Endpoint is one entry of the route table.
type Endpoint struct {
	Name   ebb.Name
	Limits ebb.Limits
	// Targets are the deployments that take traffic. Their shares are weights: they need not add up to 100.
	Targets []ebb.Share
}

// Deployment is what the gateway knows about one deployed model.
type Deployment struct {
	Name     ebb.Name
	Routes   ebb.Routes // of the version in force; each replica has its own
	Replicas []Replica  // the ready ones

	MaxConcurrency int           // requests at once on one replica; zero means no limit
	Hold           time.Duration // how long a request waits while no replica is ready; zero refuses it
	ScalesToZero   bool          // having no replica is normal, and a request wakes it
	StartTime      time.Duration // how long a replica last took to start; zero if unknown
	// Retired means that it will never have a replica again. It has left its endpoint's targets already,
	// so a request that still finds it is routed afresh.
	Retired bool
}

// Replica is a ready model server.
type Replica struct {
	ID        string
	Address   string
	Model     ebb.Name // the version that it runs
	ModelName string   // for display
	Routes    ebb.Routes
}

// Demand is the gateway's count of one deployment's requests.
type Demand struct {
	Arrivals uint64        // ever, held and refused ones included
	Open     int           // in flight or held now
	Idle     time.Duration // since a request last arrived or ended
}

// SetEndpoint adds or replaces an endpoint's route.
func (g *Gateway) SetEndpoint(e Endpoint) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endpoints[e.Name] = e
}

// RemoveEndpoint removes an endpoint's route.
func (g *Gateway) RemoveEndpoint(name ebb.Name) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.endpoints, name)
}

// SetDeployment adds or replaces a deployment. When it returns, no new request reaches a replica that it leaves out.
func (g *Gateway) SetDeployment(d Deployment) { g.backend(d.Name).update(d) }

// RemoveDeployment forgets a deployment that has no replicas left.
func (g *Gateway) RemoveDeployment(name ebb.Name) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.backends, name)
	g.metrics.forget(name)
}

// Demand returns a deployment's counters.
func (g *Gateway) Demand(deployment ebb.Name) Demand { return g.backend(deployment).demand() }

// InFlight returns how many requests a replica is serving.
func (g *Gateway) InFlight(deployment ebb.Name, replica string) int {
	return g.backend(deployment).inFlight(replica)
}

// Wakes returns a channel that receives when a request finds the deployment with no ready replica.
func (g *Gateway) Wakes(deployment ebb.Name) <-chan struct{} { return g.backend(deployment).wakes }

// Drain waits until a replica that SetDeployment has left out serves no request, or until ctx ends.
func (g *Gateway) Drain(ctx context.Context, deployment ebb.Name, replica string) {
	select {
	case <-g.backend(deployment).drained(replica):
	case <-ctx.Done():
	}
}

func (g *Gateway) backend(name ebb.Name) *backend {
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.backends[name]
	if b == nil {
		b = newBackend(name)
		g.backends[name] = b
	}
	return b
}

// route picks one of an endpoint's deployments by the traffic split.
func (g *Gateway) route(name ebb.Name) (Endpoint, *backend, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	e, ok := g.endpoints[name]
	if !ok {
		return e, nil, ebb.Errorf(ebb.NotFound, "endpoint %.300s does not exist", name)
	}
	var chosen *backend
	total := 0
	for _, t := range e.Targets {
		if b := g.backends[t.DeployedModel]; b != nil && t.Percent > 0 {
			if total += t.Percent; rand.IntN(total) < t.Percent {
				chosen = b
			}
		}
	}
	if chosen == nil {
		return e, nil, ebb.Errorf(ebb.FailedPrecondition,
			"the traffic_split of endpoint %q sends traffic to no running model. Deploy a model, or give one a share.", name.ID())
	}
	return e, chosen, nil
}

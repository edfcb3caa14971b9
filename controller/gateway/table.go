package gateway

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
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
	MaxWait        time.Duration // a longer wait for a slot counts as a miss
	Hold           time.Duration // how long a request waits while no replica is ready; zero refuses it
	ScalesToZero   bool          // having no replica is normal, and a request wakes it
	StartTime      time.Duration // how long a replica last took to start; zero if unknown
	// Slots is this gateway's part of MaxConcurrency on each replica, where several share it. Nil is all of it.
	Slots map[string]int
	// Retired means that it will never have a replica again. It has left its endpoint's targets already,
	// so a request that still finds it is routed afresh.
	Retired bool
}

// Replica is a ready model server.
type Replica struct {
	ID        string
	Address   string
	Witness   string   // where to check who is behind Address; empty if there is no need
	Host      string   // the host whose agent leads to it; empty if Address does
	Model     ebb.Name // the version that it runs
	ModelName string   // for display
	Routes    ebb.Routes
}

// endpoint is an Endpoint as it was at one time.
type endpoint struct {
	Endpoint
	address  address
	created  time.Time     // when the gateway first heard of it
	rate     *rateWindow   // shared with its earlier and later selves
	replaced chan struct{} // closed when the table has a newer one, or none
}

// SetEndpoint adds or replaces an endpoint's route. Requests that wait for a deployment that it leaves out move on.
func (g *Gateway) SetEndpoint(e Endpoint) {
	next := &endpoint{Endpoint: e, created: time.Now(), rate: &rateWindow{}, replaced: make(chan struct{})}
	next.address, _ = splitAddress(string(e.Name))
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := g.endpoints[e.Name]; old != nil {
		next.created, next.rate = old.created, old.rate
		close(old.replaced)
	}
	g.endpoints[e.Name], g.largest = next, max(g.largest, e.Limits.RequestBytes)
}

// LargestRequest returns a size of body that no endpoint's limit exceeds.
func (g *Gateway) LargestRequest() int {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.largest
}

// RemoveEndpoint removes an endpoint's route.
func (g *Gateway) RemoveEndpoint(name ebb.Name) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := g.endpoints[name]; old != nil {
		close(old.replaced)
		delete(g.endpoints, name)
	}
}

// SetDeployment adds or replaces a deployment. When it returns, no new request reaches a replica that it leaves out.
func (g *Gateway) SetDeployment(d Deployment) { g.ensureBackend(d.Name).update(d) }

// RemoveDeployment forgets a deployment that has no replicas left.
func (g *Gateway) RemoveDeployment(name ebb.Name) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if b := g.backends[name]; b != nil {
		delete(g.backends, name)
		b.remove()
	}
}

// Retain removes the endpoints and the deployments that keep does not accept.
func (g *Gateway) Retain(keep func(ebb.Name) bool) {
	g.mu.RLock()
	endpoints, deployments := slices.Collect(maps.Keys(g.endpoints)), slices.Collect(maps.Keys(g.backends))
	g.mu.RUnlock()
	for _, name := range slices.DeleteFunc(endpoints, keep) {
		g.RemoveEndpoint(name)
	}
	for _, name := range slices.DeleteFunc(deployments, keep) {
		g.RemoveDeployment(name)
	}
}

// Drain waits until a replica that SetDeployment has left out serves no request, or until ctx ends.
func (g *Gateway) Drain(ctx context.Context, deployment ebb.Name, replica string) {
	if b := g.backend(deployment); b != nil {
		b.drain(ctx, replica)
	}
}

func (g *Gateway) backend(name ebb.Name) *backend {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.backends[name]
}

func (g *Gateway) ensureBackend(name ebb.Name) *backend {
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.backends[name]
	if b == nil {
		b = newBackend(g, name)
		g.backends[name] = b
	}
	return b
}

// choose finds the route's endpoint, and picks one of its deployments by the traffic split.
func (g *Gateway) choose(r *route) (*endpoint, *backend, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	e := g.endpoints[r.endpoint]
	if e == nil {
		return nil, nil, ebb.Errorf(ebb.NotFound, "endpoint %.300s does not exist", r.endpoint)
	}
	targets := e.Targets
	if r.deployment != "" {
		targets = []ebb.Share{{DeployedModel: r.deployment, Percent: 100}}
	}
	var chosen *backend
	running, total := false, 0
	for _, t := range targets {
		offer := g.offerOf(t)
		if running = running || offer != 0; offer&r.family != 0 {
			if total += t.Percent; chosen == nil || rand.IntN(total) < t.Percent {
				chosen = g.backends[t.DeployedModel]
			}
		}
	}
	switch {
	case chosen != nil:
		return e, chosen, nil
	case running:
		return nil, nil, r.family.undeclared(e.Name)
	case r.deployment != "":
		return nil, nil, ebb.Errorf(ebb.NotFound, "deployed model %.300s is not running", r.deployment)
	}
	return nil, nil, ebb.Errorf(ebb.FailedPrecondition,
		"the traffic_split of endpoint %q sends traffic to no running model. Deploy a model, or give one a share.", e.Name.ID())
}

// offerOf returns the routes that a share of the traffic can be used for. The caller holds g.mu.
func (g *Gateway) offerOf(t ebb.Share) family {
	if b := g.backends[t.DeployedModel]; b != nil && t.Percent > 0 {
		return b.offer()
	}
	return 0
}

// follow returns the route's endpoint as it is now, or nil if that no longer leads to the deployment.
func (g *Gateway) follow(r *route, deployment ebb.Name) *endpoint {
	g.mu.RLock()
	defer g.mu.RUnlock()
	e := g.endpoints[r.endpoint]
	leads := func(t ebb.Share) bool { return t.DeployedModel == deployment && t.Percent > 0 }
	if e == nil || (r.deployment == "" && !slices.ContainsFunc(e.Targets, leads)) {
		return nil
	}
	return e
}

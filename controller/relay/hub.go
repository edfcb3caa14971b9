package relay

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// DefaultTimeout is how long a gateway that has fallen silent is waited for.
const DefaultTimeout = 2 * time.Minute

// unheardWake is how recent a request must be for a new leader to take it that the last one may have missed it.
const unheardWake = 15 * time.Second

// The two parts of the table that are not resources.
const (
	keysEntry  ebb.Name = "keys"
	doorsEntry ebb.Name = "doors"
)

// HubConfig sets up a Hub.
type HubConfig struct {
	Gateway *gateway.Gateway // the leader's own
	Self    store.Gateway    // what that goes by
	Store   *store.Store
	// Timeout is how long a silent gateway counts: its demand is unknown, and drains wait for it.
	Timeout time.Duration
	Log     *slog.Logger
}

// Hub is every gateway as one. It is safe for concurrent use.
type Hub struct {
	cfg    HubConfig
	cancel context.CancelFunc
	done   chan struct{}
	joined chan struct{} // has run start ticking

	mu        sync.Mutex // guards what follows, and is taken before the gateway's locks
	complete  bool       // until then no gateway can report, so none counts as silent
	revision  uint64
	endpoints map[ebb.Name]gateway.Endpoint
	routes    map[ebb.Name]*route
	earlier   map[ebb.Name]gateway.Demand // what the leader's gateway had counted before it led
	keys      auth.Keyring
	doors     []wire.Door
	self      *member
	members   []*member   // the other gateways, in order of joining
	heard     wakeup.Bell // rung at each report, and when a gateway is given up
}

// route is one deployment, with what the other gateways have counted for it.
type route struct {
	gateway.Deployment
	revision uint64
	counted  gateway.Demand
	lastSeen time.Time
	plan     plan
}

// OpenHub returns a Hub with no routes. It expects the gateways that the last leader knew.
func OpenHub(ctx context.Context, cfg HubConfig) (*Hub, error) {
	h := &Hub{
		cfg: cfg, done: make(chan struct{}), joined: make(chan struct{}, 1),
		endpoints: map[ebb.Name]gateway.Endpoint{}, routes: map[ebb.Name]*route{},
		earlier: countsSoFar(cfg.Gateway), self: newMember(cfg.Self),
	}
	if err := h.recall(ctx); err != nil {
		return nil, err
	}
	ctx, h.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go h.run(ctx)
	return h, nil
}

// countsSoFar returns what Demand leaves out. A gateway outlasts many leaders, and one that took all of its past for
// new requests would wake every deployment, and scale each to its maximum.
func countsSoFar(g *gateway.Gateway) map[ebb.Name]gateway.Demand {
	counts := map[ebb.Name]gateway.Demand{}
	for name := range g.TakeUses(true) {
		if d := g.Demand(name); d.Arrivals > 0 {
			if d.Idle < unheardWake {
				d.Arrivals--
			}
			counts[name] = d
		}
	}
	return counts
}

// Close leaves every gateway with the routes that it has.
func (h *Hub) Close() {
	h.cancel()
	<-h.done
	h.cfg.Gateway.TakeUses(false) // this leader has counted them, so the next is not told
}

// Complete says that every route has been set. The leader's gateway drops those that it had from an earlier leader.
func (h *Hub) Complete() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cfg.Gateway.Retain(func(name ebb.Name) bool { return h.endpoints[name].Name != "" || h.routes[name] != nil })
	maps.DeleteFunc(h.earlier, func(name ebb.Name, _ gateway.Demand) bool { return h.routes[name] == nil })
	h.complete = true
	for _, m := range h.members {
		m.heard = time.Now()
	}
}

// SetEndpoint adds or replaces an endpoint's route.
func (h *Hub) SetEndpoint(e gateway.Endpoint) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !reflect.DeepEqual(e, h.endpoints[e.Name]) {
		h.endpoints[e.Name] = e
		h.cfg.Gateway.SetEndpoint(e)
		h.changed(e.Name)
	}
}

// RemoveEndpoint removes an endpoint's route.
func (h *Hub) RemoveEndpoint(name ebb.Name) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.endpoints, name)
	h.cfg.Gateway.RemoveEndpoint(name)
	h.changed(name)
}

// SetDeployment adds or replaces a deployment.
func (h *Hub) SetDeployment(d gateway.Deployment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.routes[d.Name]
	if r == nil {
		r = new(route)
		h.routes[d.Name] = r
	} else if reflect.DeepEqual(d, r.Deployment) {
		return
	}
	r.Deployment, r.revision = d, h.changed(d.Name)
	h.share(r)
	h.cfg.Gateway.SetDeployment(h.view(r, h.self))
}

// RemoveDeployment forgets a deployment that has no replicas left.
func (h *Hub) RemoveDeployment(name ebb.Name) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.routes, name)
	delete(h.earlier, name)
	for m := range h.everyone {
		delete(m.uses, name)
		delete(m.unconfirmed, name)
	}
	h.cfg.Gateway.RemoveDeployment(name)
	h.changed(name)
}

// SetKeys passes on which tokens are valid.
func (h *Hub) SetKeys(keys auth.Keyring) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.keys = keys
	h.changed(keysEntry)
}

// SetDoors passes on where the hosts' agents are.
func (h *Hub) SetDoors(doors []wire.Door) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.doors = doors
	h.changed(doorsEntry)
}

// changed has every gateway sent an entry of the table, and returns the new revision.
func (h *Hub) changed(name ebb.Name) uint64 {
	h.revision++
	for _, m := range h.members {
		m.owe(name, h.revision)
	}
	return h.revision
}

// Wakes returns a channel that receives when a request at any gateway finds the deployment with no ready replica.
func (h *Hub) Wakes(deployment ebb.Name) <-chan struct{} { return h.cfg.Gateway.Wakes(deployment) }

// Demand returns the sum of every gateway's counts, from when the Hub was opened.
func (h *Hub) Demand(deployment ebb.Name) gateway.Demand {
	h.mu.Lock()
	defer h.mu.Unlock()
	sum := h.cfg.Gateway.Demand(deployment).Since(h.earlier[deployment])
	if r := h.routes[deployment]; r != nil && !r.lastSeen.IsZero() {
		sum = sum.Plus(r.counted)
		sum.Idle = min(sum.Idle, time.Since(r.lastSeen))
	}
	for _, m := range h.members {
		if !m.live() {
			sum.Unknown = true
		} else if u := m.uses[deployment]; u != nil {
			sum.Open, sum.Queued = sum.Open+u.Demand.Open, sum.Queued+u.Demand.Queued
		}
	}
	return sum
}

// InFlight returns how many requests a replica is serving.
func (h *Hub) InFlight(deployment ebb.Name, replica string) int {
	n := h.cfg.Gateway.InFlight(deployment, replica)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.members {
		n += m.inFlight(deployment, replica)
	}
	return n
}

// Drain waits until every gateway has stopped using a replica that SetDeployment has left out, or until ctx ends.
// A silent gateway is waited for until it is given up.
func (h *Hub) Drain(ctx context.Context, deployment ebb.Name, replica string) {
	h.mu.Lock()
	var revision uint64
	if r := h.routes[deployment]; r != nil {
		revision = r.revision
	}
	h.mu.Unlock()
	h.cfg.Gateway.Drain(ctx, deployment, replica)
	h.await(ctx, func(m *member) bool { return m.applied < revision || m.inFlight(deployment, replica) > 0 })
}

// Settle waits until the gateways that are in touch have every change so far, so that a caller who is told of one
// finds it at any of them.
func (h *Hub) Settle(ctx context.Context) {
	h.mu.Lock()
	owed := map[*member]uint64{}
	for _, m := range h.members {
		owed[m] = m.latest
	}
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	h.await(ctx, func(m *member) bool { return m.live() && m.applied < owed[m] })
}

// await returns when no other gateway is behind.
func (h *Hub) await(ctx context.Context, behind func(*member) bool) {
	for {
		h.mu.Lock()
		waiting, heard := slices.ContainsFunc(h.members, behind), h.heard.Next()
		h.mu.Unlock()
		if !waiting {
			return
		}
		select {
		case <-heard:
		case <-ctx.Done():
			return
		}
	}
}

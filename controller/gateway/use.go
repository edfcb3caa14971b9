package gateway

import (
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Use is what a gateway tells the leading controller about one deployment.
type Use struct {
	Demand   Demand         // its cumulative counts are those since the previous Use
	Wanted   bool           // since then, a request found no ready replica
	InFlight map[string]int // by replica, draining ones included
	Slots    map[string]int // the most that it would send each replica; empty if there is no limit
}

// TakeUses returns the deployments whose use has changed since the last call, or all of them.
func (g *Gateway) TakeUses(all bool) map[ebb.Name]Use {
	g.mu.RLock()
	defer g.mu.RUnlock()
	uses := map[ebb.Name]Use{}
	for name, b := range g.backends {
		if use, changed := b.takeUse(all); changed {
			uses[name] = use
		}
	}
	return uses
}

// Urgent receives when the leader waits for something that TakeUses would tell, or this gateway waits for the leader:
// a replica has drained, a slot is given up, or a request needs a wake or a slot.
func (g *Gateway) Urgent() <-chan struct{} { return g.urgent }

// Hurry has Urgent receive.
func (g *Gateway) Hurry() { wakeup.Nudge(g.urgent) }

// StandAlone is for when the leader cannot be reached. A deployment of which this gateway has no slot at all gets
// one on each replica, so that it is still served.
func (g *Gateway) StandAlone() {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for _, b := range g.backends {
		b.standAlone()
	}
}

func (b *backend) takeUse(evenUnchanged bool) (Use, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.touched && !evenUnchanged {
		return Use{}, false
	}
	use := Use{Demand: b.counts.Since(b.taken), Wanted: b.wanted, InFlight: map[string]int{}, Slots: map[string]int{}}
	use.Demand.Queued = b.queue.Len()
	for id, s := range b.servers {
		if s.inFlight > 0 {
			use.InFlight[id] = s.inFlight
		}
		if b.config.MaxConcurrency > 0 && s.drained == nil && s.slots > 0 {
			use.Slots[id] = s.slots
		}
	}
	b.taken, b.wanted, b.touched = b.counts, false, false
	return use, true
}

func (b *backend) standAlone() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.ContainsFunc(b.ready, func(s *server) bool { return s.slots > 0 }) {
		return
	}
	for _, s := range b.ready {
		s.slots = 1
	}
	b.dispatch()
}

package gateway

import (
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Demand is the gateway's count of one deployment's requests. All of its counts add up over several gateways.
type Demand struct {
	Arrivals       uint64  // ever, held and refused ones included
	Served         uint64  // ever: those that had a slot on a replica, and have ended
	ServiceSeconds float64 // how long those had their slots, in all
	Misses         uint64  // ever: those that waited longer than MaxWait for a slot, or were refused one
	Replies        Replies

	Open   int           // in flight or held now
	Queued int           // those of the open ones that wait for a slot
	Idle   time.Duration // since a request last arrived or ended

	// Unknown means that a gateway's report is missing, so that the counts may be too low.
	Unknown bool
}

// Plus returns d with another's cumulative counts added.
func (d Demand) Plus(other Demand) Demand {
	d.Arrivals += other.Arrivals
	d.Served += other.Served
	d.ServiceSeconds += other.ServiceSeconds
	d.Misses += other.Misses
	d.Replies.add(&other.Replies)
	return d
}

// Since returns d with its cumulative counts taken from an earlier time on.
func (d Demand) Since(earlier Demand) Demand {
	d.Arrivals -= earlier.Arrivals
	d.Served -= earlier.Served
	d.ServiceSeconds -= earlier.ServiceSeconds
	d.Misses -= earlier.Misses
	d.Replies.subtract(&earlier.Replies)
	return d
}

// Demand returns a deployment's counters.
func (g *Gateway) Demand(deployment ebb.Name) Demand {
	if b := g.backend(deployment); b != nil {
		return b.demand()
	}
	return Demand{}
}

// InFlight returns how many requests a replica is serving.
func (g *Gateway) InFlight(deployment ebb.Name, replica string) int {
	if b := g.backend(deployment); b != nil {
		return b.inFlight(replica)
	}
	return 0
}

// Wakes returns a channel that receives when a request finds the deployment with no ready replica.
func (g *Gateway) Wakes(deployment ebb.Name) <-chan struct{} {
	return g.ensureBackend(deployment).wakes
}

// Wake has Wakes receive, for a request that came to another gateway.
func (g *Gateway) Wake(deployment ebb.Name) {
	if b := g.backend(deployment); b != nil {
		wakeup.Nudge(b.wakes)
	}
}

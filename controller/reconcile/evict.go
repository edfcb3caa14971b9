package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// offer is a scale-to-zero deployment's word that it could give up its replicas.
type offer struct {
	pools   []string
	gpuType string
	since   time.Time // it has been ready and, as far as it has looked, idle since then
}

// eviction is an actor's part in evictions, on either side.
type eviction struct {
	asking  bool      // another deployment is going to zero for this one
	retry   time.Time // when to look again for one that has been idle long enough
	yielded func()    // tells the deployment that this one went to zero for
}

// offerEviction keeps the deployment's offer up to date.
func (a *actor) offerEviction(want int) {
	if a.eviction.yielded != nil && (want > 0 || len(a.replicas) == 0) {
		a.eviction.yielded()
		a.eviction.yielded = nil
	}
	o, ok := a.offer(want)
	a.parent.mu.Lock()
	defer a.parent.mu.Unlock()
	if ok {
		a.parent.offers[a] = o
	} else {
		delete(a.parent.offers, a)
	}
}

func (a *actor) offer(want int) (offer, bool) {
	d := a.deployment
	o := offer{gpuType: d.Machine().GPUType, since: a.scaler.IdleSince()}
	if want == 0 || d.State != ebb.Deployed || d.Change != nil || d.Scaling.Min() > 0 || o.since.IsZero() {
		return o, false
	}
	for _, r := range a.replicas {
		if !r.ready() {
			continue
		}
		// Whoever woke it has yet to come back for an answer.
		if o.pools = append(o.pools, r.Pool); r.status.ReadyTime.After(o.since) {
			o.since = r.status.ReadyTime
		}
	}
	return o, len(o.pools) > 0
}

// seekEviction asks the longest-idle deployment to go to zero, if this one waits to deploy or wake and every pool is
// full. It asks one at a time, and tries the pools again in between.
func (a *actor) seekEviction(now time.Time, want int) {
	pools, needed := a.deployment.Wanted().PoolNames(), min(want, 1)
	if a.deployment.State == ebb.Deploying {
		needed = a.deployment.Needed()
	}
	full, _ := a.obstacles.allRefuse(pools)
	if !full || a.eviction.asking || a.count((*replica).active) >= needed || a.count(launching) > 0 {
		return
	}
	for _, id := range pools {
		refusal := a.obstacles.pools[id]
		if refusal.evictAfter == 0 || refusal.never || refusal.due(now) {
			continue
		}
		victim := a.parent.takeOffer(now, id, a.deployment.Machine().GPUType, refusal.evictAfter)
		if victim == nil {
			a.eviction.retry = now.Add(max(refusal.evictAfter/4, 50*time.Millisecond))
			continue
		}
		a.eviction.asking = true
		idle, reason := refusal.evictAfter, fmt.Sprintf("it was idle, and %s needed its place in pool %q", a.name, id)
		a.tasks.Go(func() {
			done := make(chan struct{})
			victim.post(func() { victim.yield(idle, reason, func() { close(done) }) })
			select {
			case <-done:
			case <-victim.ctx.Done():
			case <-a.ctx.Done():
			}
			a.post(func() {
				a.eviction.asking = false
				a.obstacles.retryPools()
			})
		})
		return
	}
}

// takeOffer withdraws and returns the longest-idle deployment in a pool whose place would be of use, or nil.
func (r *Reconciler) takeOffer(now time.Time, pool, gpuType string, atLeast time.Duration) (victim *actor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for a, o := range r.offers {
		if !slices.Contains(o.pools, pool) || (gpuType != "" && o.gpuType != gpuType) {
			continue
		}
		demand := r.cfg.Gateway.Demand(a.name)
		if idle := min(demand.Idle, now.Sub(o.since)); demand.Open == 0 && idle >= atLeast {
			victim, atLeast = a, idle
		}
	}
	delete(r.offers, victim)
	return victim
}

// yield goes to zero unless a request or a change has come since the offer. It calls done once its place is free.
func (a *actor) yield(idle time.Duration, reason string, done func()) {
	now := a.cfg.Now()
	if _, ok := a.offer(a.scaler.Memory().Target); !ok || a.eviction.yielded != nil || !a.scaler.Evict(now, a.traffic(now), idle, reason) {
		done()
		return
	}
	a.eviction.yielded = done
}

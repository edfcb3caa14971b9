package reconcile

import (
	"slices"
	"time"
)

// errand paces launches that the deployment can do without, so that their failures are no obstacle to report.
type errand struct {
	backoff
	tries int // chooses which pool is next
}

func (e *errand) missed(now time.Time) {
	e.tries++
	e.fail(now)
}

// runErrand asks for replicas, unless the last attempt was too recent or is still unanswered.
func (a *actor) runErrand(now time.Time, e *errand, pools []string, o order) error {
	if o.count <= 0 || !e.due(now) || a.count(launching) > 0 {
		return nil
	}
	o.pool, o.errand = pools[e.tries%len(pools)], e
	excess, err := a.admit(now, o)
	if excess != nil {
		e.missed(now)
	}
	return err
}

// lastPool returns the position, among the wanted pools, of the last one that has a replica.
func (a *actor) lastPool() (last int) {
	pools := a.deployment.Wanted().PoolNames()
	for _, r := range a.replicas {
		if r.active() {
			last = max(last, slices.Index(pools, r.Pool))
		}
	}
	return last
}

// comeHome starts one more replica in an earlier pool while some run in a later one. Once it is ready there is one
// too many, and trimming takes that from the last pool. So a move loses no request, but needs quota for one more.
func (a *actor) comeHome(now time.Time, want int) error {
	last := a.lastPool()
	calm := a.deployment.Change == nil && len(a.replicas) == want && a.count((*replica).ready) == want && !a.rolling()
	if last == 0 || !calm {
		return nil
	}
	return a.runErrand(now, &a.homing, a.deployment.PoolNames()[:last], order{version: a.deployment.Version, count: 1})
}

package reconcile

import (
	"slices"
	"time"
)

// homing paces the attempts to move a replica back to an earlier pool.
type homing struct {
	backoff
	tries int // chooses which of the earlier pools is next
}

func (h *homing) missed(now time.Time) {
	h.tries++
	h.fail(now)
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
	if last == 0 || !calm || !a.homing.due(now) {
		return nil
	}
	excess, err := a.admit(now, order{pool: a.deployment.PoolNames()[a.homing.tries%last], count: 1, homing: true})
	if excess != nil {
		a.homing.missed(now)
	}
	return err
}

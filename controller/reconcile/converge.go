package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// converge starts and stops replicas so that, in time, want of them run the wanted version.
func (a *actor) converge(now time.Time, want int) error {
	a.failOverdue(now)
	fresh := want // how many should run the wanted version now
	if a.unproven() {
		fresh = 1
	}
	a.trim(now, want, fresh)
	err := a.launch(now, a.missing(want, fresh))
	if err == nil {
		a.makeRoom(want, fresh)
		a.seekEviction(now, fresh)
		err = cmp.Or(a.fallBack(now, want), a.comeHome(now, want))
	}
	a.offerEviction(want)

	if a.count(a.running) >= fresh {
		a.obstacles.clearRefusals()
	}
	if a.count(func(r *replica) bool { return a.current(r) && r.ready() }) >= fresh {
		a.obstacles.recovered()
	}
	if want == 0 || (!a.rolling() && a.count((*replica).ready) > 0) {
		a.holding = false
	}
	a.parent.setBlocked(a, a.obstacles.refused() || a.lastPool() > 0 || a.unproven() || a.count(launching) > 0, a.obstacles.quota != nil)

	// Draining can begin only once the gateway has stopped choosing a replica.
	a.publish()
	a.dismiss(max(want, fresh))
	for _, r := range a.replicas {
		if err == nil {
			err = a.tend(r)
		}
	}
	return err
}

// outdated reports whether a replica must be replaced.
func (a *actor) outdated(r *replica) bool { return a.superseded(r) || r.status.Leaving != "" }

// superseded reports whether a replica runs another version, or in another pool, than is wanted.
func (a *actor) superseded(r *replica) bool {
	wanted := a.deployment.Wanted()
	return r.Version.Name != wanted.Model || !slices.Contains(wanted.PoolNames(), r.Pool)
}

func (a *actor) current(r *replica) bool { return r.active() && !a.outdated(r) }
func (a *actor) running(r *replica) bool { return a.current(r) && !r.status.HostTime.IsZero() }
func (a *actor) old(r *replica) bool     { return r.active() && a.outdated(r) }

func (a *actor) unwanted(r *replica) bool { return r.active() && a.superseded(r) }

func launching(r *replica) bool { return r.launching }
func leaving(r *replica) bool   { return r.active() && r.status.Leaving != "" }

// rolling reports whether replicas are being replaced, going forward or back.
func (a *actor) rolling() bool {
	d := a.deployment
	return !d.Ended() && ((d.State == ebb.Deployed && d.Proving()) || a.count(a.outdated) > 0)
}

// trim retires the replicas that are not needed. An old one stays until a new one is ready in its stead.
func (a *actor) trim(now time.Time, want, fresh int) {
	counts := func(r *replica) bool { return a.current(r) && (r.errand != &a.homing || want == 0) }
	a.retire(a.count(counts)-fresh, counts)
	for _, r := range a.replicas {
		if by := r.status.LeaveBy; leaving(r) && !by.IsZero() && !now.Before(by) {
			r.Stage, a.holding = ebb.Stopping, true
		}
	}
	if a.unproven() {
		a.retire(a.count(a.old)-want, a.old)
		return
	}
	a.retire(len(a.replicas), func(r *replica) bool { return a.old(r) && !r.ready() })
	a.retire(a.count((*replica).ready)-want, a.old)
}

// missing returns how many replicas of the wanted version to start now. A rollout runs one more than is wanted,
// or one more for each whose host is leaving.
func (a *actor) missing(want, fresh int) int {
	missing := fresh - a.count(a.current)
	if !a.rolling() {
		return missing
	}
	return min(missing, want+max(a.count(leaving), 1)-a.count((*replica).active), a.headroom())
}

// headroom returns how many more replicas a rollout may run: up to one above the maximum, counting those that drain.
func (a *actor) headroom() int {
	return a.scaling().Max() + 1 - a.count(func(r *replica) bool { return r.Stage != ebb.Stopped })
}

// fallBack meets a wake, a scale-up or a crash with the version in force, while the new one has yet to start.
func (a *actor) fallBack(now time.Time, want int) error {
	if !a.unproven() || a.count(a.current) == 0 {
		return nil // the new version goes first, or this would take back the room that was made for it
	}
	o := order{version: a.deployment.Version, count: min(want-a.count(a.old), a.headroom())}
	return a.runErrand(now, &a.fallback, a.deployment.PoolNames(), o)
}

// makeRoom stops one old replica if that is the only way for a rollout to go on. Requests are held meanwhile.
func (a *actor) makeRoom(want, fresh int) {
	pools := a.deployment.Wanted().PoolNames()
	settled := a.count(func(r *replica) bool { return !r.ready() && !a.old(r) }) == 0
	if !settled || a.missing(want, fresh) <= 0 || !a.obstacles.lackRoom(pools) {
		return
	}
	full, _ := a.obstacles.allRefuse(pools)
	helps := func(r *replica) bool { return a.old(r) && (a.reusable(r) || (a.obstacles.quota != nil && !full)) }
	if a.count(helps) > 0 {
		a.holding = true
		a.retire(1, helps)
	}
}

// retire takes up to n of the matching replicas out of service, choosing those that will be missed least.
func (a *actor) retire(n int, match func(*replica) bool) {
	if n <= 0 {
		return
	}
	type candidate struct {
		*replica
		use, pool, busy int
	}
	use := map[pool.Phase]int{pool.Starting: 1, pool.Ready: 2}
	pools := a.deployment.Wanted().PoolNames()
	var candidates []candidate
	for _, r := range slices.Backward(a.replicas) { // the newest first, where all else is equal
		if match(r) {
			candidates = append(candidates, candidate{r, use[r.status.Phase], slices.Index(pools, r.Pool), a.cfg.Gateway.InFlight(a.name, r.ID)})
		}
	}
	slices.SortStableFunc(candidates, func(x, y candidate) int { return cmp.Or(x.use-y.use, y.pool-x.pool, x.busy-y.busy) })
	for _, c := range candidates[:min(n, len(candidates))] {
		c.Stage = ebb.Stopping
	}
}

// dismiss moves retired replicas on. During a rollout, stopped ones keep their places for the replicas still to
// come, so that another deployment cannot take the room that a rollback would need.
func (a *actor) dismiss(want int) {
	keep := 0
	if a.rolling() {
		// One that is asking for a new place may yet be refused.
		keep = want - a.count(func(r *replica) bool { return r.active() && (!r.launching || r.Replaces != "") })
	}
	for _, r := range a.replicas {
		switch {
		case r.active() || r.launching || r.dismissing || (r.Stage == ebb.Stopped && a.handingOver(r)):
		case r.Stage == ebb.Stopping:
			a.stop(r)
		case r.placed && keep > 0:
			keep--
		default:
			a.release(r)
		}
	}
}

// handingOver reports whether another replica is in the middle of taking over r's place.
func (a *actor) handingOver(r *replica) bool {
	return slices.ContainsFunc(a.replicas, func(heir *replica) bool { return heir.launching && heir.Replaces == r.ID })
}

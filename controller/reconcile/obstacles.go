package reconcile

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	minBackoff = 250 * time.Millisecond
	maxBackoff = 30 * time.Second
	// forgiveAfter is how long without a failure it takes for the back-off to start over.
	forgiveAfter = 4 * maxBackoff
)

// backoff doubles the wait after each failure.
type backoff struct {
	wait  time.Duration
	since time.Time // of the latest failure
	until time.Time
}

func (b *backoff) fail(now time.Time) {
	if now.Sub(b.since) > forgiveAfter {
		b.wait = 0
	}
	b.wait = min(max(2*b.wait, minBackoff), maxBackoff)
	b.since, b.until = now, now.Add(b.wait)
}

// due also says yes if the clock has stepped back, which would otherwise stretch the wait.
func (b *backoff) due(now time.Time) bool { return !now.Before(b.until) || now.Before(b.since) }

// refusal is a no from a pool or from the quota.
type refusal struct {
	backoff
	reason     string
	never      bool
	evictAfter time.Duration // the pool's EvictIdleAfter
}

// obstacles is what keeps a deployment from its target, and when to try each way again.
type obstacles struct {
	quota *refusal
	pools map[string]*refusal

	crashes      backoff
	failing      bool // lastFailure still explains a missing replica
	hopeless     bool // and would befall any other replica too
	failedStarts int  // in a row
	lastFailure  *ebb.Failure
}

func (o *obstacles) fail(failure *ebb.Failure, r *replica) {
	// Replicas that were started together fail together, and count once.
	since := failure.Time.Sub(o.crashes.since)
	if together := r.CreateTime.Before(o.crashes.since) && since >= 0 && since <= forgiveAfter; !together {
		o.crashes.fail(failure.Time)
		if r.status.ReadyTime.IsZero() {
			o.failedStarts++
		}
	}
	o.failing, o.hopeless, o.lastFailure = true, r.status.Hopeless, failure
}

func (o *obstacles) recovered() { o.failing, o.hopeless = false, false }

// setQuota records the quota's answer, and reports whether it is a new refusal.
func (o *obstacles) setQuota(now time.Time, excess *ebb.Excess) bool {
	if excess == nil {
		o.quota = nil
		return false
	}
	return renew(&o.quota, now, excess.Error())
}

// refuse records a pool's refusal, and reports whether it is a new one.
func (o *obstacles) refuse(now time.Time, replica *replica, err error) bool {
	id := replica.Pool
	if o.pools == nil {
		o.pools = map[string]*refusal{}
	}
	r := o.pools[id]
	isNew := renew(&r, now, fmt.Sprintf("pool %q: %v", id, err))
	r.never, r.evictAfter, o.pools[id] = pool.IsUnfit(err), replica.evictAfter, r
	return isNew
}

func renew(r **refusal, now time.Time, reason string) (isNew bool) {
	if isNew = *r == nil || (*r).reason != reason; isNew {
		*r = &refusal{reason: reason}
	}
	if (*r).due(now) {
		(*r).fail(now)
	}
	return isNew
}

// accepted forgets a pool's refusal, unless it came from the same round of launches.
func (o *obstacles) accepted(id string, asked time.Time) {
	if r := o.pools[id]; r != nil && r.due(asked) && !r.since.After(asked) {
		delete(o.pools, id)
	}
}

func (o *obstacles) clearRefusals() { o.quota, o.pools = nil, nil }
func (o *obstacles) refused() bool  { return o.quota != nil || len(o.pools) > 0 }

func (o *obstacles) retryQuota() {
	if o.quota != nil {
		o.quota.until = time.Time{}
	}
}

func (o *obstacles) retryPools() {
	for _, r := range o.pools {
		r.until = time.Time{}
	}
}

func (o *obstacles) retryTimes() []time.Time {
	times := []time.Time{o.crashes.until}
	for _, r := range append(slices.Collect(maps.Values(o.pools)), o.quota) {
		if r != nil {
			times = append(times, r.until)
		}
	}
	return times
}

// nextPool returns the first pool that has not refused. When all have, they take turns as their back-offs end,
// so that one which is slow to say no cannot keep the later ones from being asked.
func (o *obstacles) nextPool(now time.Time, pools []string) (next string, found bool) {
	for _, id := range pools {
		r := o.pools[id]
		if r == nil {
			return id, true
		}
		if r.due(now) && (!found || r.since.Before(o.pools[next].since)) {
			next, found = id, true
		}
	}
	return next, found
}

// allRefuse reports whether every pool has refused, and if so whether they all did for good.
func (o *obstacles) allRefuse(pools []string) (all, never bool) {
	never = true
	for _, id := range pools {
		r := o.pools[id]
		if r == nil {
			return false, false
		}
		never = never && r.never
	}
	return true, never
}

// lackRoom reports whether the only obstacle is one that stopping a replica could lift.
func (o *obstacles) lackRoom(pools []string) bool {
	all, never := o.allRefuse(pools)
	return !never && (all || o.quota != nil)
}

// cannotHeal reports whether trying again is pointless.
func (o *obstacles) cannotHeal(pools []string) bool {
	_, never := o.allRefuse(pools)
	return never || o.hopeless
}

// causes describes the obstacles for a status message.
func (o *obstacles) causes(pools []string) (causes []string) {
	if o.quota != nil {
		causes = append(causes, o.quota.reason)
	}
	for _, id := range pools {
		if r := o.pools[id]; r != nil {
			causes = append(causes, r.reason)
		}
	}
	if o.failing {
		causes = append(causes, o.lastFailure.Message)
	}
	return causes
}

package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

const (
	// deadlineSlack is how late a Pod's own deadline may be.
	deadlineSlack = 5 * time.Second
	// newsDelay is how much later than a Pod's node the controller may hear of its eviction.
	newsDelay = 3 * time.Second
)

// expect starts the wait for a node, even if the Pod is never heard of.
func (r *replica) expect(t terms) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeOut(t, time.Now())
}

// timeOut refuses the replica if it is still without a node after its pending timeout. The caller holds r.mu.
func (r *replica) timeOut(t terms, created time.Time) {
	if r.timing || t.Pending == 0 {
		return
	}
	if r.timing = true; r.launched {
		created = time.Now() // the Pod's own time is in whole seconds, and by another clock
	}
	r.cluster.pool.spawn(func() {
		ctx, cancel := context.WithDeadline(r.ctx, created.Add(t.Pending.Std()))
		defer cancel()
		for s := range r.feed.Watch(ctx) {
			if !s.HostTime.IsZero() {
				return
			}
		}
		r.mu.Lock() // so that the copy which started this has been taken in
		defer r.mu.Unlock()
		r.feed.Update(func(s *pool.Status) {
			if s.HostTime.IsZero() && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				s.Phase, s.Refused, s.ExitTime = pool.Exited, true, time.Now()
				s.Message = fmt.Sprintf("it had no node after %s: %s", t.Pending, cmp.Or(r.unschedulable(), "no scheduler has looked at it"))
			}
		})
	})
}

// tightenDeadline takes the wait for a node off the Pod's deadline, which counts from its start. The caller holds r.mu.
func (r *replica) tightenDeadline() {
	start, allowed := r.pod.Status.StartTime, r.pod.Spec.ActiveDeadlineSeconds
	if start == nil || allowed == nil || r.terms.Deadline.IsZero() || r.tightened {
		return
	}
	left := r.terms.Deadline.Sub(start.Time)
	if r.tightened = true; *allowed <= seconds(left+deadlineSlack) {
		return
	}
	r.cluster.pool.spawn(func() {
		for wait := time.Second; ; wait = min(2*wait, time.Minute) {
			err := r.cluster.client.setActiveDeadline(r.ctx, r.name, seconds(left))
			if err == nil || r.ctx.Err() != nil {
				return
			}
			r.cluster.pool.cfg.Log.Warn("cannot bring a Pod's deadline forward", "pod", r.name, "error", err)
			if pool.IsUnfit(refusal(err)) || !wakeup.Sleep(r.ctx, wait) {
				return
			}
		}
	})
}

// listen waits for the sidecar to say that the server is being ended. When that is for a failed probe, the Pod shows
// nothing until the hold is over, and there is no reason to hold. The caller holds r.mu.
func (r *replica) listen() {
	if r.listening || stateOf(r.pod, serverContainer).State.Running == nil {
		return
	}
	r.listening = true
	r.cluster.pool.spawn(func() {
		for r.call(r.ctx, http.MethodGet, sidecar.HeldRoute, nil) != nil {
			if !wakeup.Sleep(r.ctx, time.Second) {
				return
			}
		}
		r.note(func() { r.doomed = true })
		if wakeup.Sleep(r.ctx, newsDelay) {
			r.note(func() { r.settled = true })
		}
	})
}

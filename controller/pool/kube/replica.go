package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
)

const (
	// nodePatience is how long after its grace period a Pod's node may take to say that it has ended.
	nodePatience = time.Minute
	// deadlineSlack is how late a Pod's own deadline may be.
	deadlineSlack = 5 * time.Second
)

// replica is one Pod, or the place of one that is yet to come or has gone.
type replica struct {
	id, poolID, name string
	cluster          *cluster
	launched         bool // by this Pool
	unrecorded       bool // it was only found. Guarded by Pool.mu.

	feed  pool.Feed
	gone  chan struct{} // closed when it has no Pod any more
	quiet atomic.Bool
	meter meter

	mu sync.Mutex // guards the rest
	sighting
	timing, tightened bool // timeOut and tightenDeadline have been started
	ended             bool // gone is closed
}

// seen returns the latest copy of the Pod, which is nil before the first, and its terms.
func (r *replica) seen() (*core.Pod, terms) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pod, r.terms
}

// observe takes a new copy of the Pod.
func (r *replica) observe(pod *core.Pod, gone bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pod == nil {
		r.terms, r.live = termsOf(pod), r.launched
		r.timeOut(r.terms, pod.CreationTimestamp.Time)
	}
	r.pod = pod
	r.refresh()
	r.live = true
	if gone {
		r.end("its Pod was deleted")
	} else {
		r.tightenDeadline()
	}
}

func (r *replica) warn(event *core.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.warnings.add(event); r.pod != nil {
		r.refresh()
	}
}

// refresh works out the status. The caller holds r.mu.
func (r *replica) refresh() {
	r.feed.Update(func(s *pool.Status) {
		wasReady := !s.ReadyTime.IsZero()
		if r.update(s, time.Now()); !wasReady && s.Phase == pool.Ready {
			r.resetMeter()
		}
	})
}

// end records that there is no Pod. The caller holds r.mu.
func (r *replica) end(why string) {
	r.feed.Update(func(s *pool.Status) { s.Phase, s.Message, s.ExitTime = pool.Exited, why, time.Now() })
	if !r.ended {
		r.ended = true
		close(r.gone)
	}
}

// sought takes the result of looking for a recorded replica's Pod.
func (r *replica) sought(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.pod != nil:
	case err == nil:
		r.end("its Pod is gone")
	default:
		r.feed.Update(func(s *pool.Status) { s.Message = "its Pod cannot be looked up: " + err.Error() })
	}
}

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
		ctx, cancel := context.WithDeadline(r.cluster.ctx, created.Add(t.Pending.Std()))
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
		if err := r.cluster.client.setActiveDeadline(r.cluster.ctx, r.name, seconds(left)); err != nil {
			r.cluster.pool.cfg.Log.Warn("cannot bring a Pod's deadline forward", "pod", r.name, "error", err)
		}
	})
}

// seconds rounds up to at least one, as zero means something else in most of a Pod's fields.
func seconds(d time.Duration) int64 { return max(int64(math.Ceil(d.Seconds())), 1) }

// stop deletes the Pod, and returns when it is gone.
func (r *replica) stop(ctx context.Context, grace time.Duration) error {
	r.mu.Lock()
	ended := r.ended
	r.stopping = true
	r.mu.Unlock()
	if ended {
		return nil
	}
	if err := r.cluster.sync(ctx); err != nil {
		return err
	}
	if r.feed.Status().Phase != pool.Exited {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		_ = r.call(brief, http.MethodPost, sidecar.ReleaseRoute, nil) // unheard, the hold ends with the grace period
		cancel()
	}

	found, err := r.cluster.client.delete(ctx, r.name, seconds(grace))
	if found {
		select {
		case <-r.gone:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(grace + nodePatience):
			// A node that is lost never answers. If it returns, it ends what is no longer in the API.
			r.cluster.pool.cfg.Log.Warn("removing a Pod whose node has not confirmed its end", "pod", r.name)
			_, err = r.cluster.client.delete(ctx, r.name, 0)
		}
	}
	if err != nil {
		return errors.New(explain(err))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end("it was stopped")
	return nil
}

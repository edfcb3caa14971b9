package kube

import (
	"context"
	"errors"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
)

// nodePatience is how long after its grace period a Pod's node may take to say that it has ended.
const nodePatience = time.Minute

// replica is one Pod, or the place of one that is yet to come or has gone.
type replica struct {
	id, poolID, name string
	cluster          *cluster
	unrecorded       bool // it was only found. Guarded by Pool.mu.

	ctx    context.Context // ends when it has no Pod any more, or at Close
	cancel context.CancelFunc

	feed  pool.Feed
	quiet atomic.Bool
	meter meter

	mu sync.Mutex // guards the rest
	sighting
	timing, tightened, listening bool // which of the tasks have been started
	ended                        bool // it has no Pod any more
}

func (r *replica) Feed() *pool.Feed { return &r.feed }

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
		r.listen()
	}
}

// note takes in something that is not in the Pod itself.
func (r *replica) note(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if change(); r.pod != nil {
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
	r.ended = true
	r.cancel()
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
	if pod, _ := r.seen(); pod != nil && stateOf(pod, serverContainer).State.Terminated == nil {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		_ = r.call(brief, http.MethodPost, sidecar.ReleaseRoute, nil) // unheard, the hold ends with the grace period
		cancel()
	}

	found, err := r.cluster.client.delete(ctx, r.name, seconds(grace))
	if found {
		select {
		case <-r.ctx.Done():
			err = r.cluster.pool.ctx.Err()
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

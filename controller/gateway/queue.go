package gateway

import (
	"container/list"
	"errors"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// ejectedHold is how long a request waits for an ejected replica to return, if its deployment holds for less.
const ejectedHold = 2 * time.Second

// waiter is a request in a deployment's queue: held because no replica is ready, or waiting for a free slot.
type waiter struct {
	arrived time.Time
	queued  time.Time
	family  family
	marks   []mark
	bytes   int
	nudged  chan struct{} // it has a slot, or should look again at how long it may wait

	place *list.Element // guarded by the backend's mu, as is slot
	slot  *server
}

// acquire returns a replica with a slot taken for the request, and waits for one if it must and may.
func (b *backend) acquire(c *call) (*server, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.offer()&c.family == 0 {
		return nil, errMoved
	}
	// This jumps no queue: a slot that a waiter could use is given to it as soon as it is free.
	if s := b.take(c.family, c.marks); s != nil {
		c.visit.served = true
		return s, nil
	}
	s, err := b.queueUp(c)
	refused := err != nil && !errors.Is(err, errMoved) && !errors.Is(err, errCallerLeft)
	if !c.visit.missed && (refused || c.visit.waited > b.config.MaxWait) {
		c.visit.missed = true
		b.counts.Misses++
		b.meters.misses.Inc()
	}
	c.visit.served = s != nil
	return s, err
}

// queueUp waits for a slot, if the request may. It is called with b.mu held.
func (b *backend) queueUp(c *call) (*server, error) {
	held := len(b.ready) == 0
	if held {
		b.wanted = true
		wakeup.Nudge(b.wakes)
	}
	if b.touched = true; b.queue.Len() == 0 {
		wakeup.Nudge(b.gateway.urgent)
	}

	w := &waiter{arrived: c.arrived, queued: time.Now(), family: c.family, marks: c.marks, bytes: len(c.body.bytes()), nudged: make(chan struct{}, 1)}
	if _, err := b.patience(w, c.to.Limits.Timeout); err != nil {
		return nil, err
	}
	if cfg := b.gateway.cfg; b.queue.Len() >= cfg.QueueRequests || b.queueBytes+w.bytes > cfg.QueueBytes {
		return nil, retryLater(b.backIn(), ebb.ResourceExhausted,
			"the queue of deployed model %s is full, with %d requests of %d bytes in all", b.name.ID(), b.queue.Len(), b.queueBytes)
	}
	b.enqueue(w)
	err := b.wait(c, w)
	waited := time.Since(w.queued)
	c.visit.waited += waited
	b.meters.observeWait(waited, held, err == nil)
	switch {
	case err == nil:
		return w.slot, nil
	case w.slot == nil:
		b.dequeue(w)
	default:
		b.free(w.slot)
	}
	return nil, err
}

// wait returns when w has a slot or must give up. It is called with b.mu held, and lets go of it meanwhile.
func (b *backend) wait(c *call, w *waiter) error {
	for w.slot == nil {
		left, err := b.patience(w, c.to.Limits.Timeout)
		if err != nil {
			return err
		}
		b.mu.Unlock()
		select {
		case <-w.nudged:
		case <-time.After(left):
		case <-c.r.Context().Done():
			err = errCallerLeft
		case <-c.to.replaced:
			if c.to = b.gateway.follow(&c.route, b.name); c.to == nil {
				err = errMoved
			}
		}
		b.mu.Lock()
		if err != nil {
			return err
		}
	}
	return nil
}

// patience returns how much longer w may wait, or why it may not.
func (b *backend) patience(w *waiter, timeout time.Duration) (time.Duration, error) {
	waited, limit := min(time.Since(w.queued), time.Since(b.since)), b.hold()
	if len(b.usable) > 0 {
		limit = timeout
	}
	id := b.name.ID()
	switch {
	case b.offer()&w.family == 0:
		return 0, errMoved
	case b.closed:
		return 0, retryLater(0, ebb.Unavailable, "the gateway is shutting down")
	case waited < limit:
		return limit - waited, nil
	case len(b.usable) > 0:
		return 0, retryLater(0, ebb.ResourceExhausted,
			"the replicas of deployed model %s were busy for %s. Raise max_concurrency or max_replica_count.", id, ebb.Duration(limit))
	case len(b.ready) > 0:
		return 0, retryLater(0, ebb.Unavailable, "no replica of deployed model %s accepts connections", id)
	case b.config.ScalesToZero:
		return 0, retryLater(b.backIn(), ebb.ResourceExhausted, NotReadyMessage)
	case limit > 0:
		return 0, retryLater(b.backIn(), ebb.ResourceExhausted,
			"deployed model %s had no ready replica for %s; its status says why", id, ebb.Duration(limit))
	}
	return 0, retryLater(b.backIn(), ebb.Unavailable, "deployed model %s has no ready replica; its status says why", id)
}

// hold returns how long a request waits while no replica is usable.
func (b *backend) hold() time.Duration {
	if len(b.ready) > 0 {
		return max(b.config.Hold, ejectedHold, b.expected.Sub(b.since))
	}
	return b.config.Hold
}

// backIn estimates when a refused request could be served.
func (b *backend) backIn() time.Duration {
	if len(b.usable) > 0 {
		return 0
	}
	return b.config.StartTime
}

// enqueue keeps the order of arrival, so that a request that was sent back from elsewhere does not lose its turn.
func (b *backend) enqueue(w *waiter) {
	ahead := b.queue.Back()
	for ahead != nil && ahead.Value.(*waiter).arrived.After(w.arrived) {
		ahead = ahead.Prev()
	}
	if ahead == nil {
		w.place = b.queue.PushFront(w)
	} else {
		w.place = b.queue.InsertAfter(w, ahead)
	}
	b.queueBytes += w.bytes
	b.meters.queued.Inc()
}

func (b *backend) dequeue(w *waiter) {
	b.queue.Remove(w.place)
	b.queueBytes -= w.bytes
	b.meters.queued.Dec()
}

// dispatch gives free slots to the requests that have waited longest. It passes one over only during a rollout,
// when the free replicas run a version that lacks its route.
func (b *backend) dispatch() {
	for next := b.queue.Front(); next != nil && slices.ContainsFunc(b.usable, (*server).hasRoom); {
		w := next.Value.(*waiter)
		next = next.Next()
		if w.slot = b.take(w.family, w.marks); w.slot != nil {
			b.dequeue(w)
			wakeup.Nudge(w.nudged)
		}
	}
}

func (b *backend) nudgeAll() {
	for e := b.queue.Front(); e != nil; e = e.Next() {
		wakeup.Nudge(e.Value.(*waiter).nudged)
	}
}

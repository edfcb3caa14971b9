package pool

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

// Feed holds one replica's status for a Pool, and implements Watch. The zero value is ready for use.
type Feed struct {
	mu      sync.Mutex
	status  Status
	changed wakeup.Bell
}

// Status returns the current status.
func (f *Feed) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

// Update changes the status. One that has exited stays as it is.
func (f *Feed) Update(change func(*Status)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.status
	if before.Phase == Exited {
		return
	}
	change(&f.status)
	if f.status != before {
		f.changed.Ring()
	}
}

// Watch yields the status at once and then whenever it changes, until the replica has exited or ctx ends.
func (f *Feed) Watch(ctx context.Context) iter.Seq[Status] {
	return func(yield func(Status) bool) {
		for {
			changed := f.changed.Next()
			status := f.Status()
			if !yield(status) || status.Phase == Exited {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// Watch is Pool.Watch for a replica that the pool has looked up, and that is nil if there is none.
func Watch[R any, Replica interface {
	*R
	Feed() *Feed
}](ctx context.Context, r Replica) iter.Seq[Status] {
	if r == nil {
		return slices.Values([]Status{{Phase: Exited, Message: "its pool has no trace of it"}})
	}
	return r.Feed().Watch(ctx)
}

// Current returns the status that a Watch yields at once.
func Current(watch iter.Seq[Status]) (status Status) {
	for status = range watch {
		break
	}
	return status
}

package pool

import (
	"context"
	"iter"
	"sync"
)

// Feed holds one replica's status for a Pool, and implements Watch. The zero value is ready for use.
type Feed struct {
	mu      sync.Mutex
	status  Status
	changed chan struct{} // closed at the next change; nil while nobody waits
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
	if f.status != before && f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// Watch is Pool.Watch. A nil Feed stands for a replica that the pool does not know.
func (f *Feed) Watch(ctx context.Context) iter.Seq[Status] {
	return func(yield func(Status) bool) {
		if f == nil {
			yield(Status{Phase: Exited, Message: "its pool has no trace of it"})
			return
		}
		for {
			status, changed := f.subscribe()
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

func (f *Feed) subscribe() (Status, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	return f.status, f.changed
}

// Package wakeup has the ways in which the controller's loops pause and are woken.
package wakeup

import (
	"context"
	"sync"
	"time"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Nudge signals on a channel with room for one, so that signals merge and never block.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Every yields at once and then after each period, until ctx ends.
func Every(ctx context.Context, period time.Duration) func(yield func() bool) {
	return func(yield func() bool) {
		for tick := time.Tick(period); yield(); {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	}
}

// Bell wakes all who wait for it, as a sync.Cond does, but in a select. The zero value is ready for use.
type Bell struct {
	mu   sync.Mutex
	next chan struct{} // nil while nobody waits
}

// Next returns a channel that the next Ring closes. Take it before looking at what it stands for, or a change could be missed.
func (b *Bell) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Ring wakes those who wait now.
func (b *Bell) Ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var ann, bob = Holder{"ann", "https://ann.test"}, Holder{"bob", "https://bob.test"}

// acquire waits for the lease.
func acquire(t *testing.T, s *Store, holder Holder, ttl time.Duration) (lease *Lease) {
	t.Helper()
	rigtest.Eventually(t, func() (err error) {
		if lease, err = s.Acquire(t.Context(), holder, ttl); lease == nil {
			return errors.Join(err, errors.New("another holds the lease"))
		}
		return nil
	})
	return lease
}

func wantDeposed(t *testing.T, lease *Lease) {
	t.Helper()
	if renewed, wrote := lease.Renew(t.Context()), lease.Store().Write(t.Context(), increment); !errors.Is(renewed, ErrDeposed) || !errors.Is(wrote, ErrDeposed) {
		t.Errorf("renewing gave %v, and writing %v", renewed, wrote)
	}
}

func TestAssumedLeaseLastsUntilARestore(t *testing.T) {
	s := open(t, newPlace(t))
	first, again := rigtest.Must(s.Assume(t.Context()))(t), rigtest.Must(s.Assume(t.Context()))(t)
	if err := errors.Join(again.Release(t.Context()), first.Renew(t.Context())); err != nil || again.Epoch() != first.Epoch() {
		t.Errorf("assuming it again gave epoch %d after %d, and %v", again.Epoch(), first.Epoch(), err)
	}
	restore(t, s, backup(t, s))
	wantDeposed(t, first)
}

func TestOneOfManyGetsTheLease(t *testing.T) {
	at := newPlace(t)
	var wg sync.WaitGroup
	var winners atomic.Int32
	for i, s := range []*Store{open(t, at), open(t, at), open(t, at), open(t, at)} {
		wg.Go(func() {
			if lease, err := s.Acquire(t.Context(), Holder{ID: fmt.Sprint(i)}, time.Hour); err != nil {
				t.Error(err)
			} else if lease != nil {
				winners.Add(1)
			}
		})
	}
	if wg.Wait(); winners.Load() != 1 {
		t.Errorf("%d won", winners.Load())
	}
}

func TestAnExpiredLeaseWorksUntilAnotherTakesIt(t *testing.T) {
	s := open(t, newPlace(t))
	old := acquire(t, s, ann, 0)
	if leader, found, err := s.Leader(t.Context()); found || err != nil {
		t.Errorf("the leader is %v, %v", leader, err)
	}
	if err := errors.Join(old.Renew(t.Context()), old.Store().Write(t.Context(), increment)); err != nil {
		t.Fatal(err)
	}

	next := acquire(t, s, bob, time.Hour)
	wantDeposed(t, old)
	if err := old.Release(t.Context()); err != nil {
		t.Error(err)
	}
	write(t, next.Store(), increment)
	if leader, _, err := s.Leader(t.Context()); leader != bob || next.Epoch() <= old.Epoch() || counted(t, s) != 2 {
		t.Errorf("the leader is %v, %v; the epoch went from %d to %d; counted to %d", leader, err, old.Epoch(), next.Epoch(), counted(t, s))
	}
}

func TestRenewingKeepsOthersOutUntilTheRelease(t *testing.T) {
	s := open(t, newPlace(t))
	lease := acquire(t, s, ann, 0)
	lease.ttl = time.Hour
	if err := lease.Renew(t.Context()); err != nil {
		t.Fatal(err)
	}
	if rigtest.Must(s.Acquire(t.Context(), bob, time.Hour))(t) != nil {
		t.Fatal("a renewed lease was taken")
	}
	if err := lease.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantDeposed(t, lease)
	if rigtest.Must(s.Acquire(t.Context(), bob, time.Hour))(t) == nil {
		t.Error("a released lease was not to be had")
	}
}

func TestARestartedHolderEndsItsOwnLease(t *testing.T) {
	s := open(t, newPlace(t))
	old := acquire(t, s, ann, time.Hour)
	acquire(t, s, ann, time.Hour)
	wantDeposed(t, old)
}

func TestRenewingDoesNotWaitForATurn(t *testing.T) {
	s := open(t, newPlace(t))
	lease := acquire(t, s, ann, time.Hour)
	s.turn <- struct{}{}
	if err := lease.Renew(t.Context()); err != nil {
		t.Error(err)
	}
}

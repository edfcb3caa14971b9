//go:build postgres

package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func ownServer(t *testing.T) (*rigtest.Postgres, place) {
	t.Helper()
	t.Parallel()
	server := rigtest.StartPostgres(t)
	return server, place{server.URL, t.TempDir()}
}

func wantUnavailable(t *testing.T, s *Store, lease *Lease) {
	t.Helper()
	var wg sync.WaitGroup
	for name, call := range map[string]func() error{
		"write": func() error { return s.Write(t.Context(), increment) },
		"read":  func() error { return s.Read(t.Context(), func(*Tx) error { return nil }) },
		"renew": func() error { return lease.Renew(t.Context()) },
	} {
		wg.Go(func() {
			if err := call(); ebb.CodeOf(err) != ebb.Unavailable || errors.Is(err, ErrDeposed) || strings.Contains(err.Error(), rigtest.PostgresPassword) {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	wg.Wait()
}

func TestConcurrentFirstStartsAllSucceed(t *testing.T) {
	_, at := ownServer(t)
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			s, err := at.try(t)
			if err == nil {
				err = errors.Join(s.Write(t.Context(), increment), s.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if n := counted(t, open(t, at)); n != 6 {
		t.Errorf("counted to %d", n)
	}

	at.url = strings.Replace(at.url, rigtest.PostgresPassword, "hunter2", 1)
	_, err := at.try(t)
	if ebb.CodeOf(err) != ebb.Internal || !strings.Contains(err.Error(), "authentication failed") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a wrong password: %v", err)
	}
}

func TestRidesOutARestartOfPostgres(t *testing.T) {
	server, at := ownServer(t)
	s := open(t, at)
	lease := acquire(t, s, ann, time.Hour)
	write(t, s, increment)
	err := s.Write(t.Context(), func(tx *Tx) error {
		defer server.Stop()
		return increment(tx)
	})
	if ebb.CodeOf(err) != ebb.Unavailable {
		t.Errorf("a write that was cut off: %v", err)
	}
	wantUnavailable(t, s, lease)
	if _, err := at.try(t); ebb.CodeOf(err) != ebb.Unavailable {
		t.Errorf("open: %v", err)
	}

	server.Restart()
	write(t, lease.Store(), increment)
	if err := lease.Renew(t.Context()); err != nil || counted(t, s) != 2 {
		t.Errorf("renewing gave %v; counted to %d", err, counted(t, s))
	}
}

func TestGivesUpOnAServerThatFallsSilent(t *testing.T) {
	server, at := ownServer(t)
	s := open(t, at)
	s.silence = 2 * time.Second
	lease := acquire(t, s, ann, time.Hour)
	thaw := server.Freeze()
	wantUnavailable(t, s, lease)
	thaw()
	rigtest.Eventually(t, func() error { return lease.Store().Write(t.Context(), increment) })
}

func TestAFrozenWriterIsCutOffAndDeposed(t *testing.T) {
	for name, freeze := range map[string]func(tx *Tx, wait func() error) error{
		"between statements": func(_ *Tx, wait func() error) error { return wait() },
		"amid a long answer": func(tx *Tx, wait func() error) error {
			return tx.each([]any{new(string)}, wait, "SELECT repeat('x', 100000) FROM generate_series(1, 10000)")
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, at := ownServer(t)
			frozen, other := open(t, at), open(t, at)
			frozen.silence = 0 // a frozen process has no watchdog
			old := acquire(t, frozen, ann, 0)
			takeOver := sync.OnceValue(func() error {
				if err := old.Renew(t.Context()); err != nil {
					return fmt.Errorf("renew during a write: %w", err)
				}
				write(t, acquire(t, other, bob, time.Hour).Store(), increment)
				return nil
			})
			err := old.Store().Write(t.Context(), func(tx *Tx) error {
				return errors.Join(VersionCounters.Put(tx, "n", 100), freeze(tx, takeOver))
			})
			if ebb.CodeOf(err) != ebb.Unavailable || counted(t, other) != 1 {
				t.Errorf("the frozen write gave %v; counted to %d", err, counted(t, other))
			}
			wantDeposed(t, old)
		})
	}
}

func TestPoolerThatLosesPreparedStatementsIsNamedWithItsCure(t *testing.T) {
	// What a pooler does by handing out another of its connections.
	forget := func(tx *Tx) error {
		_, err := tx.exec("DEALLOCATE ALL")
		return err
	}
	const cure = "default_query_exec_mode=cache_describe"
	at := newPlace(t)
	s := open(t, at)
	write(t, s, increment)
	write(t, s, forget)
	if err := s.Write(t.Context(), increment); err == nil || !strings.Contains(err.Error(), cure) {
		t.Errorf("got %v", err)
	}

	at.url += "&" + cure
	s = open(t, at)
	for _, step := range []func(*Tx) error{increment, forget, increment} {
		write(t, s, step)
	}
}

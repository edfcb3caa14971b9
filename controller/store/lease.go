package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// ErrDeposed says that a lease has been taken or released, or has ended with a restore. It never comes back.
var ErrDeposed error = ebb.Errorf(ebb.Unavailable, "this controller no longer leads; try again")

// Holder is a controller that leads, or would.
type Holder struct {
	ID  string // no two that run at once may share it
	URL string // where the others reach it
}

// Lease is the right to lead. Only the database's clock decides when it expires.
type Lease struct {
	fenced *Store
	ttl    time.Duration // zero if it was assumed, and so cannot run out
}

// Acquire takes the lease for ttl. It returns nil while another holds it.
// A holder that has restarted under its ID need not wait for its own lease, which this ends.
func (s *Store) Acquire(ctx context.Context, holder Holder, ttl time.Duration) (*Lease, error) {
	// Those who wait ask often, and should not hold up writers for it.
	if leader, found, err := s.Leader(ctx); err != nil || found && leader.ID != holder.ID {
		return nil, err
	}
	var epoch int64
	// Being a Write, this comes after each of the old holder's that passed its fence, and before all that will not.
	err := s.Write(ctx, func(tx *Tx) error {
		_, err := tx.one([]any{&epoch}, "UPDATE lease SET epoch = epoch + 1, holder = $1, url = $2, expires = "+s.now+" + $3 "+
			"WHERE holder = $1 OR expires <= "+s.now+" RETURNING epoch", holder.ID, holder.URL, ttl.Milliseconds())
		return err
	})
	if err != nil || epoch == 0 {
		return nil, err
	}
	return &Lease{&Store{s.database, epoch}, ttl}, nil
}

// Assume returns a lease for a controller that can have no rival, which ends only with a restore. After the first
// time nothing is written for it, not even by Renew and Release, so that a controller can start and lead on a full disk.
func (s *Store) Assume(ctx context.Context) (*Lease, error) {
	var epoch int64
	err := s.Write(ctx, func(tx *Tx) error {
		if _, err := tx.exec("UPDATE lease SET epoch = 1 WHERE epoch = 0"); err != nil {
			return err
		}
		_, err := tx.one([]any{&epoch}, "SELECT epoch FROM lease")
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Lease{fenced: &Store{s.database, epoch}}, nil
}

// Leader returns who holds the lease, unless it has expired.
func (s *Store) Leader(ctx context.Context) (leader Holder, found bool, err error) {
	err = s.Read(ctx, func(tx *Tx) error {
		found, err = tx.one([]any{&leader.ID, &leader.URL}, "SELECT holder, url FROM lease WHERE expires > "+s.now)
		return err
	})
	return leader, found, err
}

// Epoch is higher for each lease than for those before it.
func (l *Lease) Epoch() int64 { return l.fenced.epoch }

// Store returns a Store whose every Write fails with ErrDeposed once the lease has ended. Do not close it.
func (l *Lease) Store() *Store { return l.fenced }

// Renew makes the lease last for its ttl from now, even if it has expired, or returns ErrDeposed.
// It does not queue behind writes, and gives up when ctx ends.
func (l *Lease) Renew(ctx context.Context) error {
	s := l.fenced
	if l.ttl == 0 { // it cannot run out, so a failure to read it is no reason to stop leading
		if err := s.Read(ctx, func(tx *Tx) error { return tx.fence(s.epoch) }); errors.Is(err, ErrDeposed) {
			return err
		}
		return nil
	}
	if s.silence > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.silence)
		defer cancel()
	}
	// One statement and no transaction, so that a holder cannot freeze with the row locked.
	result, err := s.urgent.ExecContext(ctx, "UPDATE lease SET expires = "+s.now+" + $1 WHERE epoch = $2", l.ttl.Milliseconds(), s.epoch)
	if err != nil {
		return fmt.Errorf("renew the lease: %w", s.explain(err))
	}
	if renewed, err := result.RowsAffected(); err != nil || renewed > 0 {
		return err
	}
	return ErrDeposed
}

// Release lets another take the lease at once. It does nothing to one that has ended, or was assumed.
func (l *Lease) Release(ctx context.Context) error {
	if l.ttl == 0 {
		return nil
	}
	unfenced := Store{database: l.fenced.database}
	return unfenced.Write(ctx, func(tx *Tx) error {
		_, err := tx.exec("UPDATE lease SET epoch = epoch + 1, expires = 0 WHERE epoch = $1", l.Epoch())
		return err
	})
}

func (tx *Tx) fence(epoch int64) error {
	if epoch == 0 {
		return nil
	}
	var current int64
	if _, err := tx.one([]any{&current}, "SELECT epoch FROM lease"); err != nil || current == epoch {
		return err
	}
	return ErrDeposed
}

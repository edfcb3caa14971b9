// Package store keeps the controller's state in SQLite or PostgreSQL. The two differ only in their dialect.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// queueLimit is how long a Write waits for the others of its process.
const queueLimit = 30 * time.Second

// ErrUnavailable is in the error of a call that found the database out of reach. Waiting may cure it.
var ErrUnavailable error = ebb.Errorf(ebb.Unavailable, "the database is unavailable")

// Store is a database of resources. It is safe for concurrent use.
type Store struct {
	*database
	epoch int64 // of the lease that fences each Write; zero is none
}

// database is what a Store shares with its fenced copies.
type database struct {
	dialect
	writer, readers *sql.DB
	backups         string // the folder for those made before a migration or a restore
	// urgent renews the lease, and does not wait for a turn.
	urgent *sql.DB
	// turn is held for each Write. A queue here is fair; SQLite's busy handler is not.
	turn chan struct{}

	announcer
}

// dialect is all that differs between the databases.
type dialect struct {
	goose       goose.Dialect
	read, write sql.TxOptions
	// exclude keeps other processes' writes out until the transaction ends. It is empty where beginning does that.
	exclude string
	// now is the database's time, in milliseconds since 1970.
	now string
	// tables lists the tables of documents.
	tables string
	// silence is how long the database may take over one step. Zero is no limit.
	silence time.Duration
	// explain gives a driver's error its code.
	explain func(error) error
}

func newStore(d dialect, writer, readers, urgent *sql.DB) *Store {
	writer.SetMaxOpenConns(1)
	urgent.SetMaxOpenConns(1)
	readers.SetMaxOpenConns(4)
	readers.SetMaxIdleConns(4)
	return &Store{database: &database{
		dialect: d, writer: writer, readers: readers, urgent: urgent, turn: make(chan struct{}, 1),
	}}
}

// Close closes the database.
func (s *Store) Close() error {
	return errors.Join(s.readers.Close(), s.urgent.Close(), s.writer.Close())
}

// Read runs fn on a consistent snapshot.
func (s *Store) Read(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, s.readers, s.read, fn)
}

// Write runs fn alone among all processes, and commits unless fn fails. What it wrote is on disk when Write returns.
// After ErrUnavailable it may have been committed or not. fn must not dawdle: see stallLimit.
func (s *Store) Write(ctx context.Context, fn func(*Tx) error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-time.After(queueLimit):
		return fmt.Errorf("%w: earlier writes have taken over %s", ErrUnavailable, queueLimit)
	case <-ctx.Done():
		return ctx.Err()
	}
	return s.transact(ctx, s.writer, s.write, func(tx *Tx) error {
		if s.exclude != "" {
			if _, err := tx.exec(s.exclude); err != nil {
				return fmt.Errorf("wait for other writers: %w", err)
			}
		}
		if err := tx.fence(s.epoch); err != nil {
			return err
		}
		return fn(tx)
	})
}

func (d *database) transact(ctx context.Context, db *sql.DB, options sql.TxOptions, fn func(*Tx) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Once begun, a transaction runs to its end: cancelling a commit would leave the caller unsure of its result.
	tx := &Tx{dialect: &d.dialect, ctx: context.WithoutCancel(ctx)}
	if d.silence > 0 {
		var cancel context.CancelFunc
		tx.ctx, cancel = context.WithCancel(tx.ctx)
		defer cancel()
		tx.watchdog = time.AfterFunc(d.silence, cancel)
		defer tx.watchdog.Stop()
	}
	if tx.sql, err = db.BeginTx(tx.ctx, &options); err != nil {
		return tx.failure(err)
	}
	defer tx.sql.Rollback() //nolint:errcheck // it does nothing after a commit

	if err := fn(tx); err != nil {
		return err
	}
	tx.step()
	if err = tx.sql.Commit(); err != nil {
		err = fmt.Errorf("commit: %w", tx.failure(err))
	}
	d.announce(tx.announces) // after a failure too, as only the answer may have been lost
	return err
}

// View is Read for a function that returns a value.
func View[T any](ctx context.Context, s *Store, fn func(*Tx) (T, error)) (value T, err error) {
	err = s.Read(ctx, func(tx *Tx) error {
		value, err = fn(tx)
		return err
	})
	return value, err
}

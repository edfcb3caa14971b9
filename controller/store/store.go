// Package store keeps the controller's state in SQLite.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is a database of resources. It is safe for concurrent use.
type Store struct {
	// SQLite takes one writer at a time. Queueing for a single connection is fair; its busy handler is not.
	writer, readers *sql.DB

	mu        sync.Mutex    // guards announced
	announced chan struct{} // closed and replaced at each announcement
}

// Open opens the database at path, creating and migrating it as needed.
func Open(ctx context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would create the file readable by all, and models may hold secrets in their environment.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, fmt.Errorf("create database: %w", err)
		}
	}
	dsn := (&url.URL{Scheme: "file", Path: path}).String() + "?_pragma=busy_timeout(10000)"
	s := &Store{announced: make(chan struct{})}
	if s.writer, err = sql.Open("sqlite", dsn+"&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_txlock=immediate"); err != nil {
		return nil, err
	}
	if s.readers, err = sql.Open("sqlite", dsn+"&_pragma=query_only(true)"); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	s.writer.SetMaxOpenConns(1)
	s.readers.SetMaxOpenConns(4)
	s.readers.SetMaxIdleConns(4)
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open database %s: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	migrator, err := goose.NewProvider(goose.DialectSQLite3, s.writer, files)
	if err != nil {
		return err
	}
	current, latest, err := migrator.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > latest {
		return fmt.Errorf("its format is version %d, and this ebb knows only up to %d; use the newer ebb that wrote it", current, latest)
	}
	_, err = migrator.Up(ctx)
	return err
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

// Tx is one transaction.
type Tx struct {
	sql       *sql.Tx
	announces bool
}

// Read runs fn on a consistent snapshot.
func (s *Store) Read(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, s.readers, fn)
}

// Write runs fn alone, and commits unless fn fails. What it wrote is on disk when Write returns.
func (s *Store) Write(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, s.writer, fn)
}

func (s *Store) transact(ctx context.Context, db *sql.DB, fn func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Once begun, a transaction runs to its end: cancelling a commit would leave the caller unsure of its result.
	sqlTx, err := db.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return fmt.Errorf("begin transaction: %w", err)
	}
	defer sqlTx.Rollback() //nolint:errcheck // it does nothing after a commit

	tx := &Tx{sql: sqlTx}
	if err := fn(tx); err != nil {
		return err
	}
	if err := sqlTx.Commit(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	if tx.announces {
		s.mu.Lock()
		close(s.announced)
		s.announced = make(chan struct{})
		s.mu.Unlock()
	}
	return nil
}

// Announced returns a channel that is closed when an operation next finishes, or a batch job is submitted, cancelled or ends.
func (s *Store) Announced() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.announced
}

// View is Read for a function that returns a value.
func View[T any](ctx context.Context, s *Store, fn func(*Tx) (T, error)) (value T, err error) {
	err = s.Read(ctx, func(tx *Tx) error {
		value, err = fn(tx)
		return err
	})
	return value, err
}

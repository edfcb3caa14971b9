package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

// DataDir is the folder that holds an agent's state or a controller's, but for what is in PostgreSQL.
type DataDir string

// TokenFile returns the path of the admin token.
func (d DataDir) TokenFile() string { return filepath.Join(string(d), "admin-token") }

// AddressFile returns the path of the file that holds the running controller's URL.
func (d DataDir) AddressFile() string { return filepath.Join(string(d), "address") }

func (d DataDir) database() string { return filepath.Join(string(d), "ebb.db") }

// postgresMark returns the path of the file that says that the folder's controller has run on PostgreSQL.
func (d DataDir) postgresMark() string { return filepath.Join(string(d), "uses-postgresql") }

// checkNotMoved keeps a forgotten URL from passing off an old SQLite database, or an empty one, as the state.
func (d DataDir) checkNotMoved() error {
	if _, err := os.Stat(d.postgresMark()); err == nil {
		return fmt.Errorf("the controller of %s keeps its state in PostgreSQL. Give --database-url or EBB_DATABASE_URL, or delete %s to go back to SQLite",
			d, d.postgresMark())
	}
	return nil
}

// lock claims the folder for this process until the file is closed.
func (d DataDir) lock() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("create data folder: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(string(d), "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock data folder: %w", err)
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("another controller is using %s, or an agent is. Stop it, or choose another --data-dir", d)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// openStore opens PostgreSQL if there is a URL, and otherwise the folder's own database.
func (d DataDir) openStore(ctx context.Context, databaseURL string) (*store.Store, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("create data folder: %w", err)
	}
	if databaseURL != "" {
		return store.OpenPostgres(ctx, databaseURL, filepath.Join(string(d), store.BackupFolder))
	}
	if err := d.checkNotMoved(); err != nil {
		return nil, err
	}
	return store.Open(ctx, d.database())
}

// checkUsed keeps a command from taking a mistyped folder for an empty one.
func (d DataDir) checkUsed(databaseURL string) error {
	if databaseURL != "" {
		return nil
	}
	if err := d.checkNotMoved(); err != nil {
		return err
	}
	if _, err := os.Stat(d.database()); err != nil {
		return fmt.Errorf("%s is not a controller's data folder; give the --data-dir or --database-url that `ebb serve` uses: %w", d, err)
	}
	return nil
}

// ResetAdminToken replaces the admin token. When it returns, a running controller accepts only the new one.
func (d DataDir) ResetAdminToken(ctx context.Context, databaseURL string) error {
	if err := d.checkUsed(databaseURL); err != nil {
		return err
	}
	s, err := d.openStore(ctx, databaseURL)
	if err != nil {
		return err
	}
	if err := errors.Join(auth.ResetAdminToken(ctx, s, d.TokenFile()), s.Close()); err != nil {
		return err
	}
	wakeup.Sleep(ctx, 2*auth.RefreshPeriod)
	return nil
}

package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The latest restore and its strays share a table.
var (
	restores = Table[ebb.Restore]{"restores", "restore"}
	strays   = Table[ebb.Stray]{"restores", "stray"}
)

const latestRestore, strayPrefix ebb.Name = "latest", "strays/"

// ErrNotEmpty is Restore's refusal to replace what a database holds.
var ErrNotEmpty = errors.New("the database is not empty")

// Restored is the result of a Restore.
type Restored struct {
	Summary
	Previous string // the path of a backup of what was replaced; empty if there was nothing
}

// Restore puts a backup's documents in place of all of the database's, or changes nothing. Unless replace is set,
// the database must be empty. It deposes the leader, whose memory it has made wrong.
func (s *Store) Restore(ctx context.Context, backup io.Reader, replace bool) (result Restored, err error) {
	if err := os.MkdirAll(s.backups, 0o700); err != nil {
		return result, err
	}
	scratch, err := os.MkdirTemp(s.backups, ".restoring")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(scratch)
	// A database on the side takes the backup first: it is known to be whole, and is migrated, before the real one is locked.
	staged, err := Connect(filepath.Join(scratch, "staged.db"))
	if err != nil {
		return result, err
	}
	defer staged.Close()
	if result.Summary, err = staged.stage(ctx, backup); err != nil {
		return result, err
	}

	err = s.Write(ctx, func(tx *Tx) (err error) {
		if result.Previous, err = tx.clear(ctx, s.backups, replace); err != nil {
			return err
		}
		rows := inserter{tx: tx}
		if err := staged.Read(ctx, func(from *Tx) error { return from.eachDocument(rows.add) }); err != nil {
			return err
		}
		if err := rows.flush(); err != nil {
			return err
		}
		// The expiry stays, so that no other controller leads before the deposed one has noticed.
		if _, err := tx.exec("UPDATE lease SET epoch = epoch + 1"); err != nil {
			return err
		}
		if err := strays.DeleteAll(tx, strayPrefix); err != nil {
			return err
		}
		return errors.Join(ctx.Err(), restores.Put(tx, latestRestore, ebb.Restore{BackupTime: result.Time, RestoreTime: time.Now().UTC()}))
	})
	return result, err
}

// stage loads a backup into a new database, with the tables as they were then, and migrates it.
func (s *Store) stage(ctx context.Context, backup io.Reader) (summary Summary, err error) {
	b, err := openBackup(backup)
	if err != nil {
		return summary, err
	}
	if err := checkVersion(b.Version); err != nil {
		return summary, err
	}
	migrator, err := s.migrator()
	if err != nil {
		return summary, err
	}
	if _, err := migrator.UpTo(ctx, b.Version); err != nil {
		return summary, err
	}
	err = s.Write(ctx, func(tx *Tx) error {
		tables, err := tx.strings(s.tables)
		if err != nil {
			return err
		}
		rows := inserter{tx: tx}
		summary, err = b.each(func(e entry) error {
			if !slices.Contains(tables, e.Table) {
				return damaged(fmt.Errorf("version %d has no table %.40q", b.Version, e.Table))
			}
			return errors.Join(ctx.Err(), rows.add(e))
		})
		if err != nil {
			return err
		}
		return rows.flush()
	})
	if err == nil {
		_, err = migrator.Up(ctx)
	}
	return summary, err
}

// clear deletes every document, and returns the path of a backup of them.
func (tx *Tx) clear(ctx context.Context, backups string, allowed bool) (kept string, err error) {
	tables, err := tx.strings(tx.dialect.tables)
	for _, table := range tables {
		used, err := tx.one([]any{new(string)}, "SELECT name FROM "+table+" LIMIT 1")
		switch {
		case err != nil:
			return "", err
		case used && !allowed:
			return "", ErrNotEmpty
		case used && kept == "":
			if kept, err = tx.keepBackup(ctx, backups, "before-restore"); err != nil {
				return "", fmt.Errorf("back up what would be replaced: %w", err)
			}
		}
		if _, err := tx.exec("DELETE FROM " + table); err != nil {
			return "", err
		}
	}
	return kept, err
}

// inserter adds documents many at a time, as each statement is a round trip.
type inserter struct {
	tx    *Tx
	table string
	args  []any
	bytes int
}

func (in *inserter) add(e entry) error {
	if e.Table != in.table || len(in.args) >= 200 || in.bytes >= 1<<20 {
		if err := in.flush(); err != nil {
			return err
		}
	}
	in.table, in.args, in.bytes = e.Table, append(in.args, e.Name, string(e.Body)), in.bytes+len(e.Body)
	return nil
}

func (in *inserter) flush() error {
	var rows []string
	for i := 0; i < len(in.args); i += 2 {
		rows = append(rows, fmt.Sprintf("($%d, $%d)", i+1, i+2))
	}
	if rows == nil {
		return nil
	}
	if _, err := in.tx.exec("INSERT INTO "+in.table+" (name, body) VALUES "+strings.Join(rows, ", "), in.args...); err != nil {
		return fmt.Errorf("fill table %s: %w", in.table, err)
	}
	in.args, in.bytes = nil, 0
	return nil
}

// LatestRestore returns the latest restore, with its strays.
func (tx *Tx) LatestRestore() (ebb.Restore, error) {
	restore, _, err := restores.Find(tx, latestRestore)
	if err == nil {
		restore.Strays, err = strays.List(tx, strayPrefix)
	}
	return restore, err
}

// ConfirmRestore lets strays be removed again. It does nothing unless a restore is pending.
func (tx *Tx) ConfirmRestore(now time.Time) error {
	restore, _, err := restores.Find(tx, latestRestore)
	if err != nil || !restore.Pending() {
		return err
	}
	restore.ConfirmTime = now
	return restores.Put(tx, latestRestore, restore)
}

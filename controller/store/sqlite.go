package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	modernc "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// BackupFolder is the folder beside a database that takes the backups made before a migration or a restore.
const BackupFolder = "backups"

var sqlite = dialect{
	goose: goose.DialectSQLite3,
	now:   "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
	tables: `SELECT t.name FROM sqlite_schema t WHERE t.type = 'table'
		AND (SELECT group_concat(c.name, ',' ORDER BY c.cid) FROM pragma_table_info(t.name) c) = 'name,body' ORDER BY 1`,
	explain: explainSQLite,
}

// explainSQLite tells trouble with the disk, which passes, from a fault in a query.
func explainSQLite(err error) error {
	failure, ok := errors.AsType[*modernc.Error](err)
	if !ok {
		return err
	}
	var cause string
	switch failure.Code() & 0xff { // the rest is detail
	case codes.SQLITE_FULL, codes.SQLITE_IOERR, codes.SQLITE_CANTOPEN:
		cause = "the disk of the controller's data folder is full or failing"
	case codes.SQLITE_BUSY:
		cause = "another process holds the controller's database"
	default:
		return err
	}
	// A caller is shown only the first of the two.
	return fmt.Errorf("%w, so %w", ebb.Errorf(ebb.Unavailable, "%s: %v", cause, err), ErrUnavailable)
}

// Open opens the SQLite database at path, creating and migrating it as needed.
func Open(ctx context.Context, path string) (*Store, error) {
	s, err := Connect(path)
	if err != nil {
		return nil, err
	}
	s.backups = filepath.Join(filepath.Dir(path), BackupFolder)
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open database %s: %w", path, err), s.Close())
	}
	return s, nil
}

// Connect is Open without the migration, and so good only for Backup.
func Connect(path string) (*Store, error) {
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
	writer, err := sql.Open("sqlite", dsn+"&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	readers, err := sql.Open("sqlite", dsn+"&_pragma=query_only(true)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	// SQLite takes one writer at a time, so what is urgent still waits for the write in progress.
	return newStore(sqlite, writer, readers, writer), nil
}

package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// stallLimit is how long a writer may keep PostgreSQL waiting before it is cut off. A frozen one blocks the rest no longer.
	stallLimit = 5 * time.Second
	// silenceLimit is how long PostgreSQL may keep us waiting. It outlasts another writer's stall.
	silenceLimit = 2 * stallLimit
	// migrationLimit stands in for both while the tables are migrated.
	migrationLimit = 5 * time.Minute
)

// The keys of the advisory locks: "ebbw" and "ebbm".
const writeLock, migrationLock = 0x65626277, 0x6562626d

// documentColumns selects from the catalogue the name column of each table of documents.
const documentColumns = ` FROM pg_class t JOIN pg_attribute n ON n.attrelid = t.oid AND n.attname = 'name'
	JOIN pg_attribute b ON b.attrelid = t.oid AND b.attname = 'body'
	WHERE t.relkind = 'r' AND t.relnatts = 2 AND t.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())`

func postgres() dialect {
	return dialect{
		goose: goose.DialectPostgres,
		read:  sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true},
		// A stricter level would take its snapshot before the lock, and miss what the previous writer committed.
		write:   sql.TxOptions{Isolation: sql.LevelReadCommitted},
		exclude: lockStatement(writeLock, stallLimit),
		now:     "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
		tables:  "SELECT t.relname" + documentColumns + " ORDER BY 1",
		silence: silenceLimit,
		explain: explainPostgres,
	}
}

// lockStatement takes a lock for this schema until the transaction ends, or its client stops sending or receiving.
func lockStatement(key int32, stall time.Duration) string {
	return fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %[1]d; SET LOCAL tcp_user_timeout = %[1]d; SET LOCAL lock_timeout = %[2]d; "+
		"SELECT pg_advisory_xact_lock(%[3]d, hashtext(current_schema()))", stall.Milliseconds(), 2*stall.Milliseconds(), key)
}

// OpenPostgres opens the database at a postgres:// URL, creating and migrating its tables as needed.
// It writes a backup into the folder backups before a migration or a restore. No error holds the password.
func OpenPostgres(ctx context.Context, url, backups string) (*Store, error) {
	s, err := ConnectPostgres(url)
	if err != nil {
		return nil, err
	}
	s.backups = backups
	if err := s.preparePostgres(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database in PostgreSQL: %w", err), s.Close())
	}
	return s, nil
}

// ConnectPostgres is OpenPostgres without the migration, and so good only for Backup.
func ConnectPostgres(url string) (*Store, error) {
	cfg, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, stallLimit)
	cfg.RuntimeParams["application_name"] = cmp.Or(cfg.RuntimeParams["application_name"], "ebb")
	connect := func() *sql.DB {
		db := stdlib.OpenDB(*cfg)
		db.SetConnMaxLifetime(time.Minute) // so that none stays with a server that a failover has made a standby
		return db
	}
	return newStore(postgres(), connect(), connect(), connect()), nil
}

// parseURL never quotes the URL: in a malformed one, there is no telling which part is the password.
func parseURL(url string) (*pgx.ConnConfig, error) {
	malformed := errors.New("the database URL must look like postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full, " +
		"with any of @ / ? # % in a value percent-encoded")
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, malformed
	}
	// Otherwise a piece of the password would be taken for the host or the database, which errors do name.
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, malformed
	}
	cfg, err := pgx.ParseConfig(scheme + "://" + rest)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the database URL names a file: %w", unreadable)
	} else if err != nil {
		return nil, malformed
	}
	return cfg, nil
}

func (s *Store) preparePostgres(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, migrationLimit)
	defer cancel()
	lock, err := s.urgent.BeginTx(ctx, nil)
	if err != nil {
		return explainPostgres(err)
	}
	defer lock.Rollback() //nolint:errcheck // a lost connection releases the lock too
	if _, err := lock.ExecContext(ctx, lockStatement(migrationLock, migrationLimit)); err != nil {
		return explainPostgres(err)
	}
	if err := s.migrate(ctx); err != nil {
		return err
	}
	// Range scans need names in byte order, which SQL cannot ask for in words that SQLite takes too.
	return s.transact(ctx, s.writer, s.write, func(tx *Tx) error {
		tables, err := tx.strings("SELECT t.relname" + documentColumns + ` AND n.attcollation <> CAST('"C"' AS regcollation)`)
		for _, table := range tables {
			if _, err := tx.exec("ALTER TABLE " + table + ` ALTER COLUMN name TYPE TEXT COLLATE "C"`); err != nil {
				return err
			}
		}
		return err
	})
}

// passing holds the prefixes of the SQLSTATE codes that waiting may cure: a broken connection, a standby, a stall,
// a conflict, a lack of resources, a lock and a shutdown.
var passing = []string{"08", "25006", "25P03", "40", "53", "55P03", "57"}

// notText is the SQLSTATE of a key that PostgreSQL cannot even look for. Only a caller can have supplied one.
const notText = "22021"

// lostStatement holds the SQLSTATEs of a prepared statement that is missing, and of one that is there already.
var lostStatement = []string{"26000", "42P05"}

func explainPostgres(err error) error {
	if err == nil {
		return nil
	}
	// Anything but an answer from the server is trouble with the connection.
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if ok && answer.Code == notText {
		return ebb.Errorf(ebb.InvalidArgument, "a name or parameter holds a NUL character, or is not UTF-8")
	}
	if ok && slices.Contains(lostStatement, answer.Code) {
		return fmt.Errorf("%w. Behind a pooler such as PgBouncer, add default_query_exec_mode=cache_describe to the database URL", answer)
	}
	if ok && !slices.ContainsFunc(passing, func(prefix string) bool { return strings.HasPrefix(answer.Code, prefix) }) {
		return answer
	}
	return fmt.Errorf("%w: %s", ErrUnavailable, strings.Join(strings.Fields(err.Error()), " "))
}

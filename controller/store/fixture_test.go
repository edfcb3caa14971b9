package store

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/stored"
)

type anyTable interface{ holds() (string, reflect.Type) }

func (t Table[T]) holds() (string, reflect.Type) { return t.table, reflect.TypeFor[T]() }

// documentTypes returns the type of each table's documents.
func documentTypes() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, table := range []anyTable{
		Models, ModelVersions, VersionCounters, Endpoints, Specs, SpecRevisions, Deployments, Replicas, Decisions, RecordingPages,
		Operations, Receipts, Gateways, Machines, Pools, Projects, Quotas, Usage, BatchJobs, BatchRuns, BatchSurveys, Tokens, APIKeys,
		TrustRules, Audit, Secrets, SealedSecrets, PrivateRepositories, installation, poolRecords, restores, tallies,
	} {
		name, of := table.holds()
		types[name] = of
	}
	return types
}

func TestFixtureDocumentsLoseNoField(t *testing.T) {
	types := documentTypes()
	write(t, open(t, place{dir: t.TempDir()}), func(tx *Tx) error {
		tables, err := tx.strings(sqlite.tables)
		if known := slices.Sorted(maps.Keys(types)); !slices.Equal(tables, known) {
			t.Errorf("the tables are %q, and documentTypes has %q", tables, known)
		}
		return err
	})
	for table, of := range types {
		stored.Fields(t, table, of)
	}
	stored.Fields(t, "restores.stray", reflect.TypeFor[ebb.Stray]())
}

func migrationSums(t *testing.T) string {
	t.Helper()
	var sums strings.Builder
	for _, file := range rigtest.Must(fs.Glob(migrations, "migrations/*"))(t) {
		text := bytes.ReplaceAll(rigtest.Must(migrations.ReadFile(file))(t), []byte("\r"), nil)
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(text), file)
	}
	return sums.String()
}

func TestWriteFixtureMigrations(t *testing.T) {
	stored.New(t).Write(t, "migrations.sha256", []byte(migrationSums(t)))
}

func TestReleasedMigrationsNeverChange(t *testing.T) {
	stored.Each(t, func(t *testing.T, release stored.Release) {
		if was, is := string(release.Read(t, "migrations.sha256")), migrationSums(t); !strings.HasPrefix(is, was) {
			t.Errorf("a database that has run a migration never runs it again, so add a new one. They were\n%sand are\n%s", was, is)
		}
	})
}

func TestEveryReleasesDatabaseAndBackupOpenWhole(t *testing.T) {
	stored.Each(t, func(t *testing.T, release stored.Release) {
		file, copied := release.Read(t, "backup.jsonl.gz"), place{dir: t.TempDir()}
		rigtest.Must(0, os.WriteFile(copied.file(), []byte(unzip(t, release.Read(t, "ebb.db.gz"))), 0o600))(t)
		restored := open(t, newPlace(t))
		restore(t, restored, file)

		types := documentTypes()
		for how, s := range map[string]*Store{"opened": open(t, copied), "restored": restored} {
			write(t, s, func(tx *Tx) error {
				_, err := rigtest.Must(openBackup(bytes.NewReader(file)))(t).each(func(e entry) error {
					var body []byte
					found, err := tx.one([]any{&body}, "SELECT body FROM "+e.Table+" WHERE name = $1", e.Name)
					switch what := fmt.Sprint(how, ", ", e.Table, " ", e.Name); {
					case err != nil || !found:
						t.Errorf("%s is missing: %v", what, err)
					case s != restored || e.Table != restores.table: // which a restore writes anew
						stored.Keeps(t, what, e.Body, body)
						stored.ReadsWhole(t, what, body, types[e.Table])
					}
					return nil
				})
				return err
			})
		}
	})
}

package store

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func backup(t testing.TB, s *Store) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := s.Backup(t.Context(), &file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func restore(t testing.TB, s *Store, file []byte) Restored {
	t.Helper()
	return rigtest.Must(s.Restore(t.Context(), bytes.NewReader(file), true))(t)
}

func unzip(t *testing.T, file []byte) string {
	t.Helper()
	return string(rigtest.Must(io.ReadAll(rigtest.Must(gzip.NewReader(bytes.NewReader(file)))(t)))(t))
}

// contents returns every document but the note that a restore leaves.
func contents(t *testing.T, s *Store) (all []string) {
	t.Helper()
	write(t, s, func(tx *Tx) error {
		return tx.eachDocument(func(e entry) error {
			if e.Table != restores.table {
				all = append(all, fmt.Sprintf("%s %s %s", e.Table, e.Name, e.Body))
			}
			return nil
		})
	})
	return all
}

// fill puts documents in every table.
func fill(t testing.TB, s *Store, each int, text string) {
	t.Helper()
	err := s.Write(t.Context(), func(tx *Tx) error {
		for _, table := range rigtest.Must(tx.strings(s.tables))(t) {
			for i := range each {
				if err := (Table[string]{table: table}).Put(tx, ebb.Name(fmt.Sprint("a'b/", i)), text); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryTableButTheLeaseIsBackedUp(t *testing.T) {
	// In SQLite, which takes the same migrations.
	write(t, open(t, place{dir: t.TempDir()}), func(tx *Tx) error {
		left, err := tx.strings("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN (" + sqlite.tables + ") ORDER BY 1")
		if want := []string{"goose_db_version", "lease", "sqlite_sequence"}; !slices.Equal(left, want) {
			t.Errorf("a backup leaves out %q; a table needs exactly the columns name and body", left)
		}
		return err
	})
}

func TestStateMovesFromSQLiteAndBack(t *testing.T) {
	first, second, third := open(t, place{dir: t.TempDir()}), open(t, newPlace(t)), open(t, place{dir: t.TempDir()})
	fill(t, first, 2, "<é\x00\n\"\\ 😀'); --")
	write(t, first, func(tx *Tx) error {
		models := Table[string]{table: "models"}
		err := models.Put(tx, "large", strings.Repeat("x", 100<<10))
		for i := range 120 { // more than one statement takes
			err = errors.Join(err, models.Put(tx, ebb.Name(fmt.Sprint(i)), ""))
		}
		return err
	})
	rigtest.Must(second.Restore(t.Context(), bytes.NewReader(backup(t, first)), false))(t)
	if result := restore(t, third, backup(t, second)); result.Previous != "" || result.Documents < 160 {
		t.Errorf("got %+v", result)
	}
	if diff := cmp.Diff(contents(t, first), contents(t, third)); diff != "" {
		t.Errorf("%.1000s", diff)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestABackupIsOfOneMomentAndHoldsUpNoWriter(t *testing.T) {
	s, copied := open(t, newPlace(t)), open(t, newPlace(t))
	noise := make([]byte, 200<<10) // enough for writing to begin before the later tables are read
	rigtest.Must(rand.Read(noise))(t)
	write(t, s, func(tx *Tx) error { return Table[[]byte]{table: "decisions"}.Put(tx, "noise", noise) })
	var file bytes.Buffer
	err := s.Backup(t.Context(), writerFunc(func(p []byte) (int, error) {
		write(t, s, increment)
		return file.Write(p)
	}))
	if restore(t, copied, file.Bytes()); err != nil || counted(t, s) < 2 || counted(t, copied) != 0 {
		t.Errorf("%v; %d writes were made meanwhile, and the backup has %d", err, counted(t, s), counted(t, copied))
	}
}

func TestABadBackupIsRefusedAndLosesNothing(t *testing.T) {
	source, s := open(t, newPlace(t)), open(t, newPlace(t))
	fill(t, source, 2, "new")
	fill(t, s, 1, "old")
	before, good := contents(t, s), backup(t, source)
	text, flipped := unzip(t, good), slices.Clone(good)
	lines := strings.SplitAfter(text, "\n")
	flipped[len(flipped)-6] ^= 1 // in the checksum
	for name, c := range map[string]struct{ file, says string }{
		"empty":           {"", "not a backup"},
		"foreign":         {"SQLite format 3\x00" + strings.Repeat("x", 1<<20), "not a backup"},
		"other JSON":      {`{"version": 1}` + "\n", "not a backup"},
		"cut early":       {string(good[:20]), "cut short"},
		"cut in half":     {string(good[:len(good)/2]), "cut short"},
		"cut by a byte":   {string(good[:len(good)-1]), "cut short"},
		"a flipped bit":   {string(flipped), "damaged"},
		"cut at a line":   {strings.Join(lines[:5], ""), "last line is missing"},
		"a line missing":  {strings.Join(slices.Delete(slices.Clone(lines), 3, 4), ""), "should have"},
		"a line twice":    {strings.Join(slices.Replace(slices.Clone(lines), 2, 3, lines[1]), ""), "fill table"},
		"two in one":      {text + text, "is not a document"},
		"unknown table":   {strings.Replace(text, `"models"`, `"lease"`, 1), `no table "lease"`},
		"a later release": {`{"format":"ebb-backup","version":9999}` + "\n" + `{"count":0}`, "use the newer ebb"},
	} {
		if _, err := s.Restore(t.Context(), strings.NewReader(c.file), true); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := s.Restore(t.Context(), bytes.NewReader(good), false); !errors.Is(err, ErrNotEmpty) {
		t.Errorf("without replace: %v", err)
	}
	if left := rigtest.Must(os.ReadDir(s.backups))(t); !slices.Equal(contents(t, s), before) || len(left) > 0 {
		t.Errorf("the database has %q, and its folder %v", contents(t, s), left)
	}

	previous := restore(t, s, []byte("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")+"\r\n")).Previous
	if !slices.Equal(contents(t, s), contents(t, source)) {
		t.Errorf("as an editor saves it, the backup gave %q", contents(t, s))
	}
	if restore(t, s, rigtest.Must(os.ReadFile(previous))(t)); !slices.Equal(contents(t, s), before) {
		t.Errorf("undoing the restore gave %q", contents(t, s))
	}
}

func TestALongLineIsSearchedOnlyOnce(t *testing.T) {
	document := `{"table": "models", "name": "m", "body": "` + strings.Repeat("x", 1<<20) + "\"}\n"
	split, searched := splitLongLines(), []byte(document[:1000])
	if _, line, _ := split(searched, false); line != nil {
		t.Fatalf("half a line gave %q", line)
	}
	searched[0] = '\n' // which only a second search would see
	if _, line, _ := split(append(searched, 'x'), false); line != nil {
		t.Error("the start of the line was searched again")
	}
	file := `{"format": "ebb-backup", "version": 1}` + "\n" + document + document + `{"count": 2}`
	if err := CheckBackup(iotest.HalfReader(strings.NewReader(file))); err != nil {
		t.Error(err)
	}
}

func TestAMigrationFollowsABackupThatCanBeRestored(t *testing.T) {
	at := newPlace(t)
	old := rigtest.Must(Connect(at.file()))(t)
	if at.url != "" {
		old.Close()
		old = rigtest.Must(ConnectPostgres(at.url))(t)
	}
	defer old.Close()
	rigtest.Must(rigtest.Must(old.migrator())(t).UpTo(t.Context(), 1))(t)
	write(t, old, increment)

	folder := filepath.Join(at.dir, BackupFolder)
	if err := os.WriteFile(folder, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := at.try(t); err == nil || !strings.Contains(err.Error(), "back up before migrating") {
		t.Errorf("with nowhere to put the backup: %v", err)
	}
	if err := os.Remove(folder); err != nil {
		t.Fatal(err)
	}
	open(t, at)
	open(t, at)
	files := rigtest.Must(filepath.Glob(filepath.Join(folder, "*")))(t)
	if len(files) != 1 || rigtest.Must(os.Stat(files[0]))(t).Mode() != 0o600 {
		t.Fatalf("the backups are %q", files)
	}
	file, fresh := rigtest.Must(os.ReadFile(files[0]))(t), open(t, newPlace(t))
	rigtest.Contains(t, unzip(t, file), `"version":1,`)
	if restore(t, fresh, file); counted(t, fresh) != 1 {
		t.Errorf("counted to %d", counted(t, fresh))
	}
}

func TestSaveBackupReplacesOnlyABackupAndOnlyWhenWhole(t *testing.T) {
	at := newPlace(t)
	s, path, notes := open(t, at), filepath.Join(at.dir, "backup"), filepath.Join(at.dir, "notes")
	whole := func(w io.Writer) error { return s.Backup(t.Context(), w) }
	if err := errors.Join(SaveBackup(path, whole), SaveBackup(path, whole), os.WriteFile(notes, []byte("mine"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, taken := range []string{notes, at.dir} {
		rigtest.Contains(t, fmt.Sprint(SaveBackup(taken, whole)), "exists and is not a backup")
	}
	if SaveBackup(path, func(io.Writer) error { return io.ErrClosedPipe }) == nil {
		t.Error("a failure was hidden")
	}
	if err := CheckBackup(bytes.NewReader(rigtest.Must(os.ReadFile(path))(t))); err != nil {
		t.Error(err)
	}
}

func TestARestoreDeposesTheLeaderAndSparesStraysUntilConfirmed(t *testing.T) {
	s := open(t, newPlace(t))
	var log strings.Builder
	stray := ebb.Stray{Kind: ebb.StrayVM, ID: "v", Where: "there"}
	may := func(from *Store) (bool, error) {
		return Records{from, slog.New(slog.NewTextHandler(&log, nil))}.MayRemove(t.Context(), stray)
	}
	latest := func() ebb.Restore { return rigtest.Must(View(t.Context(), s, (*Tx).LatestRestore))(t) }
	old := acquire(t, s, ann, time.Hour)
	if !rigtest.Must(may(old.Store()))(t) {
		t.Error("a stray was spared with no restore")
	}

	restore(t, s, backup(t, s))
	wantDeposed(t, old)
	if allowed, err := may(old.Store()); allowed || !errors.Is(err, ErrDeposed) {
		t.Errorf("the deposed leader got %v, %v", allowed, err)
	}
	next := acquire(t, s, ann, time.Hour).Store()
	for range 2 {
		if rigtest.Must(may(next))(t) || !slices.Equal(latest().Strays, []ebb.Stray{stray}) || strings.Count(log.String(), "vm=v") != 1 {
			t.Errorf("the restore is %+v, and the log %q", latest(), &log)
		}
	}
	write(t, s, func(tx *Tx) error { return tx.ConfirmRestore(time.Now()) })
	if !rigtest.Must(may(next))(t) {
		t.Error("a stray was spared after the confirmation")
	}
	if restore(t, s, backup(t, s)); !latest().Pending() || len(latest().Strays) > 0 {
		t.Errorf("the next restore is %+v", latest())
	}
}

func BenchmarkBackupAndRestore(b *testing.B) {
	for _, each := range []int{500, 5000} {
		s := open(b, newPlace(b))
		fill(b, s, each, strings.Repeat("a document of 1 kB. ", 50))
		file := backup(b, s)
		documents := restore(b, s, file).Documents
		b.Run(fmt.Sprint("backup/", documents), func(b *testing.B) {
			for b.Loop() {
				backup(b, s)
			}
		})
		b.Run(fmt.Sprint("restore/", documents), func(b *testing.B) {
			for b.Loop() {
				restore(b, s, file)
			}
		})
	}
}

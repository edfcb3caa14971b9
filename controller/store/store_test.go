package store

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// place is where a database is: a URL, or else a path.
type place struct{ url, dir string }

// newPlace is in PostgreSQL when the suite runs against it.
func newPlace(t testing.TB) place { return place{rigtest.SuiteDatabase(t), t.TempDir()} }

func (p place) file() string { return filepath.Join(p.dir, "odd ?name#%.db") }

func (p place) try(t testing.TB) (*Store, error) {
	if p.url != "" {
		return OpenPostgres(t.Context(), p.url, filepath.Join(p.dir, "backups"))
	}
	return Open(t.Context(), p.file())
}

func open(t testing.TB, p place) *Store {
	t.Helper()
	s := rigtest.Must(p.try(t))(t)
	t.Cleanup(func() { s.Close() })
	return s
}

func write(t *testing.T, s *Store, fn func(*Tx) error) {
	t.Helper()
	if err := s.Write(t.Context(), fn); err != nil {
		t.Fatal(err)
	}
}

func TestKeepsWhatWasCommittedAndNothingElse(t *testing.T) {
	at := newPlace(t)
	s := open(t, at)
	write(t, s, func(tx *Tx) error { return VersionCounters.Put(tx, "kept", 1) })
	failure := errors.New("no")
	if err := s.Write(t.Context(), func(tx *Tx) error { return errors.Join(VersionCounters.Put(tx, "lost", 2), failure) }); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	s.Close()

	got, err := View(t.Context(), open(t, at), func(tx *Tx) ([]int, error) { return VersionCounters.List(tx, "") })
	if err != nil || !slices.Equal(got, []int{1}) {
		t.Errorf("got %v, %v", got, err)
	}
	if info, err := os.Stat(at.file()); at.url == "" && (err != nil || info.Mode().Perm() != 0o600) {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestPagesCoverAPrefixOnce(t *testing.T) {
	s := open(t, newPlace(t))
	write(t, s, func(tx *Tx) (err error) {
		for i, name := range []ebb.Name{"a/1", "a/2", "a/20", "a/3", "a/Z", "a/z_", "a-b/1", "A/1", "ab/1", "a"} {
			err = errors.Join(err, VersionCounters.Put(tx, name, i))
		}
		return err
	})
	var got []int
	for page := (ebb.Page[int]{NextPageToken: ""}); got == nil || page.NextPageToken != ""; got = append(got, page.Items...) {
		write(t, s, func(tx *Tx) (err error) {
			page, err = VersionCounters.Page(tx, "a/", page.NextPageToken, 2)
			return err
		})
	}
	if !slices.Equal(got, []int{0, 1, 2, 3, 4, 5}) {
		t.Errorf("got %v", got)
	}
}

func TestKeepsOnlyTheLatestDecisions(t *testing.T) {
	write(t, open(t, newPlace(t)), func(tx *Tx) (err error) {
		for i := range KeptDecisions + 10 {
			err = errors.Join(err, tx.AddDecision("d", ebb.Decision{To: i}))
		}
		kept, listErr := Decisions.List(tx, "d/")
		if len(kept) != KeptDecisions || kept[0].To != 10 || kept[len(kept)-1].To != KeptDecisions+9 {
			t.Errorf("kept %d, from %+v", len(kept), kept[0])
		}
		return errors.Join(err, listErr)
	})
}

func TestRefusesADatabaseFromANewerRelease(t *testing.T) {
	at := newPlace(t)
	write(t, open(t, at), func(tx *Tx) error {
		_, err := tx.exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)")
		return err
	})
	if _, err := at.try(t); err == nil || !strings.Contains(err.Error(), "version 9999") {
		t.Errorf("got %v", err)
	}
}

func increment(tx *Tx) error {
	n, _, err := VersionCounters.Find(tx, "n")
	return errors.Join(err, VersionCounters.Put(tx, "n", n+1))
}

func counted(t *testing.T, s *Store) int {
	t.Helper()
	return rigtest.Must(View(t.Context(), s, func(tx *Tx) (int, error) {
		n, _, err := VersionCounters.Find(tx, "n")
		return n, err
	}))(t)
}

func TestWritersOfSeveralStoresTakeTurns(t *testing.T) {
	at := newPlace(t)
	var wg sync.WaitGroup
	for _, s := range []*Store{open(t, at), open(t, at), open(t, at)} {
		for range 20 {
			wg.Go(func() {
				if err := s.Write(t.Context(), increment); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	if n := counted(t, open(t, at)); n != 60 {
		t.Errorf("counted to %d", n)
	}
}

func TestAReadSeesOneMoment(t *testing.T) {
	s := open(t, newPlace(t))
	write(t, s, increment)
	after := rigtest.Must(View(t.Context(), s, func(tx *Tx) (int, error) {
		rigtest.Must(VersionCounters.Get(tx, "n"))(t)
		write(t, s, increment)
		return VersionCounters.Get(tx, "n")
	}))(t)
	if after != 1 {
		t.Errorf("the read saw %d", after)
	}
}

func TestTextThatNoNameHoldsIsTheCallersMistake(t *testing.T) {
	write(t, open(t, newPlace(t)), func(tx *Tx) error {
		for _, odd := range []string{"a\x00", "\xff"} {
			if _, err := Models.Get(tx, ebb.Name(odd)); ebb.CodeOf(err) != ebb.NotFound {
				t.Errorf("get %q: %v", odd, err)
			}
			if _, err := Models.Page(tx, "", odd, 1); ebb.CodeOf(err) != ebb.InvalidArgument {
				t.Errorf("page from %q: %v", odd, err)
			}
		}
		return nil
	})
}

func TestNameThatPostgresCouldNotHoldIsRefusedByBothDatabases(t *testing.T) {
	var longest ebb.Name // random, or PostgreSQL would compress it
	for len(longest) < maxNameBytes {
		longest += ebb.Name(rand.Text()[:16])
	}
	write(t, open(t, newPlace(t)), func(tx *Tx) error {
		for _, odd := range []ebb.Name{"a\x00", "\xff", longest + "x"} {
			if err := VersionCounters.Put(tx, odd, 1); ebb.CodeOf(err) != ebb.InvalidArgument {
				t.Errorf("put %.20q: %.200v", odd, err)
			}
		}
		return VersionCounters.Put(tx, longest, 1)
	})
}

func TestEachInstallationKeepsAnIDOfItsOwn(t *testing.T) {
	id := func(at place) string { return rigtest.Must(open(t, at).InstallationID(t.Context()))(t) }
	at := newPlace(t)
	if first, again, other := id(at), id(at), id(newPlace(t)); first != again || first == other {
		t.Errorf("got %q, then %q, and %q elsewhere", first, again, other)
	}
}

func TestAMalformedURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{
		"host=127.0.0.1 password=hunter2", "mysql://ebb:hunter2@127.0.0.1/ebb", "postgres://ebb:hunter2%zz@127.0.0.1/ebb",
		"postgres://ebb:a@127.0.0.1:1/hunter2@127.0.0.1/ebb", "postgres://127.0.0.1:1/hunter2@127.0.0.1/ebb",
		"postgres://127.0.0.1/ebb?password=hunter2&sslmode=perhaps", "postgres://ebb:hunter2@127.0.0.1/ebb?sslmode=verify-full&sslrootcert=/missing",
	} {
		_, err := OpenPostgres(t.Context(), url, "")
		if err == nil || !strings.HasPrefix(err.Error(), "the database URL") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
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
	path := filepath.Join(t.TempDir(), "odd ?name#%.db")
	s := open(t, path)
	write(t, s, func(tx *Tx) error { return VersionCounters.Put(tx, "kept", 1) })
	failure := errors.New("no")
	if err := s.Write(t.Context(), func(tx *Tx) error { return errors.Join(VersionCounters.Put(tx, "lost", 2), failure) }); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	s.Close()

	got, err := View(t.Context(), open(t, path), func(tx *Tx) ([]int, error) { return VersionCounters.List(tx, "") })
	if err != nil || !slices.Equal(got, []int{1}) {
		t.Errorf("got %v, %v", got, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestPagesCoverAPrefixOnce(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "ebb.db"))
	write(t, s, func(tx *Tx) (err error) {
		for i, name := range []ebb.Name{"a/1", "a/2", "a/20", "a/3", "a/z_", "a-b/1", "ab/1", "a"} {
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
	if !slices.Equal(got, []int{0, 1, 2, 3, 4}) {
		t.Errorf("got %v", got)
	}
}

func TestKeepsOnlyTheLatestDecisions(t *testing.T) {
	write(t, open(t, filepath.Join(t.TempDir(), "ebb.db")), func(tx *Tx) (err error) {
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
	path := filepath.Join(t.TempDir(), "ebb.db")
	write(t, open(t, path), func(tx *Tx) error {
		_, err := tx.sql.Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")
		return err
	})
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "version 9999") {
		t.Errorf("got %v", err)
	}
}

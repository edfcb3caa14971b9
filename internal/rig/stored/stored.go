// Package stored holds what each release wrote to disk, for tests that later releases read all of it.
//
// A folder of testdata is one release's, and never changes once that is out. `make fixture` writes one, by running the
// tests named Fixture with its name in the environment.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func root() string { return filepath.Join(rigtest.Root(), "internal", "rig", "stored", "testdata") }

func writing() string { return os.Getenv("EBB_NEW_FIXTURE") }

// Release is the folder of one release's files.
type Release string

// New returns the release that is being written, and skips the test if none is.
func New(t *testing.T) Release {
	t.Helper()
	if writing() == "" {
		t.Skip("only `make fixture` writes one")
	}
	return Release(filepath.Join(root(), writing()))
}

// Each runs a test on every release.
func Each(t *testing.T, test func(*testing.T, Release)) {
	t.Helper()
	folders := rigtest.Must(os.ReadDir(root()))(t)
	if len(folders) == 0 {
		t.Fatalf("%s holds no release", root())
	}
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) { test(t, Release(filepath.Join(root(), folder.Name()))) })
	}
}

// Read returns one of the release's files.
func (r Release) Read(t *testing.T, name string) []byte {
	t.Helper()
	return rigtest.Must(os.ReadFile(filepath.Join(string(r), name)))(t)
}

// Write adds a file to a New release.
func (r Release) Write(t *testing.T, name string, content []byte) {
	t.Helper()
	path := filepath.Join(string(r), name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
		t.Fatal(err)
	}
}

// Fields checks that each release's specimen of a stored type, in which every field is set, is read whole. No database
// has them all at one moment. Under `make fixture` it first writes the new release's.
func Fields(t *testing.T, name string, of reflect.Type) {
	t.Helper()
	file, found := filepath.Join("fields", name+".json"), false
	if writing() != "" {
		New(t).Write(t, file, append(rigtest.Must(json.Marshal(specimen(t, of)))(t), '\n'))
	}
	for _, folder := range rigtest.Must(os.ReadDir(root()))(t) {
		document, err := os.ReadFile(filepath.Join(root(), folder.Name(), file))
		if !errors.Is(err, fs.ErrNotExist) { // or else the type is newer than the release
			found = true
			ReadsWhole(t, folder.Name()+": "+name, rigtest.Must(document, err)(t), of)
		}
	}
	if !found {
		t.Errorf("no release has %s; `make fixture` writes that of the next", file)
	}
}

// ReadsWhole checks that a document loses nothing by being read into a type and written again.
func ReadsWhole(t *testing.T, what string, document []byte, into reflect.Type) {
	t.Helper()
	value := reflect.New(into).Interface()
	if err := json.Unmarshal(document, value); err != nil {
		t.Errorf("%s can no longer be read: %v", what, err)
		return
	}
	Keeps(t, what, document, rigtest.Must(json.Marshal(value))(t))
}

// Keeps checks that all that is in one JSON document is in the same place in another.
func Keeps(t *testing.T, what string, before, after []byte) {
	t.Helper()
	var was, is any
	if err := errors.Join(json.Unmarshal(before, &was), json.Unmarshal(after, &is)); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	if paths := lost("", was, is); len(paths) > 0 {
		t.Errorf("%s has lost %q", what, slices.Sorted(slices.Values(paths)))
	}
}

func lost(path string, was, is any) (paths []string) {
	switch was := was.(type) {
	case map[string]any:
		fields, _ := is.(map[string]any)
		for name, value := range was {
			paths = append(paths, lost(path+"."+name, value, fields[name])...)
		}
	case []any:
		items, _ := is.([]any)
		if len(items) != len(was) {
			return []string{path}
		}
		for i := range was {
			paths = append(paths, lost(fmt.Sprintf("%s[%d]", path, i), was[i], items[i])...)
		}
	case nil:
	default:
		if omitted := is == nil && reflect.ValueOf(was).IsZero(); was != is && !omitted {
			return []string{path}
		}
	}
	return paths
}

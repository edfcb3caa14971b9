package rigtest

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Secret creates a secret in Here's project.
func (a *API) Secret(id string, value ebb.Confidential) ebb.Name {
	a.t.Helper()
	return Must(client.Do[ebb.Secret](a.t.Context(), a.Client, client.Create(ebb.KindSecret, Here.Parent(), id, ebb.Secret{Value: value})))(a.t).Name
}

// Rotate gives a secret a new value.
func (a *API) Rotate(name ebb.Name, value ebb.Confidential) {
	a.t.Helper()
	Must(client.Do[ebb.Secret](a.t.Context(), a.Client, client.Update(name, ebb.Secret{Value: value})))(a.t)
}

// FilesWith returns the files under dir that hold any of the texts.
func FilesWith(t testing.TB, dir string, texts ...string) (files []string) {
	t.Helper()
	read := 0
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
			read++
		}
		if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(content, []byte(text)) }) {
			files = append(files, path)
		}
		if errors.Is(err, fs.ErrNotExist) { // something that runs has just removed it
			return nil
		}
		return err
	})
	if err != nil || read == 0 {
		t.Fatalf("read %d files in %s: %v", read, dir, err)
	}
	return files
}

// ModelWithToken registers a model that runs the test server with a secret in the variable TOKEN.
func (a *API) ModelWithToken(id string, secret ebb.Name) ebb.Model {
	a.t.Helper()
	container := ebb.Container{Command: []string{TestServer(a.t)}, Secrets: &ebb.SecretUses{Env: map[string]ebb.Name{"TOKEN": secret}}}
	return Create(a, ebb.KindModel, id, ebb.Model{Runtime: ebb.Runtime{Container: container}})
}

package secret_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const a, b ebb.Name = "projects/p/secrets/a", "projects/p/secrets/b"

// world is a vault in which each of a and b has its own name as its value.
type world struct {
	secret.Vault
	t *testing.T
}

func start(t *testing.T) world {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	db := rigtest.Must(store.Open(t.Context(), filepath.Join(dir, "ebb.db")))(t)
	t.Cleanup(func() { _ = db.Close() })
	w := world{secret.Vault{Store: db, KeyFile: secret.KeyFile(filepath.Join(dir, "key"))}, t}
	w.must(w.Prepare(t.Context()))
	w.must(w.put(a, ebb.Confidential(a)))
	w.must(w.put(b, ebb.Confidential(b)))
	return w
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w world) put(name ebb.Name, value ebb.Confidential) error {
	return w.Store.Write(w.t.Context(), func(tx *store.Tx) error { return w.Put(tx, name, value) })
}

func (w world) get(name ebb.Name) (string, error) {
	version := ebb.ModelVersion{Name: "projects/p/locations/l/models/m@1"}
	version.Container.Secrets = &ebb.SecretUses{Download: name}
	values, err := w.Resolve(w.t.Context(), version)
	return string(values[name]), err
}

func (w world) intact() {
	w.t.Helper()
	for _, name := range []ebb.Name{a, b} {
		if value, err := w.get(name); value != string(name) {
			w.t.Errorf("%s is %q, %v", name, value, err)
		}
	}
}

func (w world) keys() string { return string(rigtest.Must(os.ReadFile(string(w.KeyFile)))(w.t)) }

func (w world) setKeys(text string) { w.must(os.WriteFile(string(w.KeyFile), []byte(text), 0o600)) }

func (w world) refuses(err error, says string) {
	w.t.Helper()
	if ebb.CodeOf(err) != ebb.FailedPrecondition || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "sesame") {
		w.t.Errorf("got %v, want a refusal that says %q", err, says)
	}
}

func TestAMissingOrWrongKeyIsNamedAndLosesNothing(t *testing.T) {
	w := start(t)
	good := w.keys()
	for says, spoil := range map[string]func(){
		"no such file":          func() { w.must(os.Remove(string(w.KeyFile))) },
		"holds only other keys": func() { w.setKeys(strings.Repeat("A", 43) + "=") },
		"holds no key":          func() { w.setKeys("") },
		"line 2 of":             func() { w.setKeys("\nsesame\n" + good) },
		"too large":             func() { w.setKeys(strings.Repeat("\n", 2<<20) + good) },
	} {
		spoil()
		before, _ := os.ReadFile(string(w.KeyFile))
		_, err := w.get(a)
		w.refuses(err, says)
		w.refuses(w.Prepare(t.Context()), says)
		w.refuses(w.put(a, "other"), says)
		if _, err := w.Rotate(t.Context(), false); err == nil {
			t.Errorf("%s: it rotated", says)
		}
		if after, _ := os.ReadFile(string(w.KeyFile)); string(after) != string(before) {
			t.Errorf("%s: the file was changed", says)
		}
		w.setKeys(good)
		w.intact()
	}
}

func TestTheKeyFileIsReadHoweverItWasSaved(t *testing.T) {
	w := start(t)
	clean := w.keys()
	for _, saved := range []string{
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.TrimSpace(clean),
		strings.ReplaceAll(clean, "\n", " \n\n\t"), rigtest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean))(t),
	} {
		w.setKeys(saved)
		w.intact()
		rigtest.Must(w.KeyFile.Add())(t)
		w.intact()
	}
}

func TestAfterARotationOnlyTheNewKeyIsNeeded(t *testing.T) {
	w := start(t)
	old := w.keys()
	_, err := w.Rotate(t.Context(), false)
	w.refuses(err, "Add another")

	id := rigtest.Must(w.KeyFile.Add())(t)
	both := w.keys()
	w.must(w.put(a, ebb.Confidential(a))) // under the old key still, which every controller has
	w.setKeys(old)
	w.intact()

	w.setKeys(both)
	if r := rigtest.Must(w.Rotate(t.Context(), false))(t); r.KeyID != id || r.Encrypted != 2 {
		t.Errorf("got %+v", r)
	}
	audit := rigtest.Must(store.View(t.Context(), w.Store, func(tx *store.Tx) ([]ebb.AuditEntry, error) { return store.Audit.List(tx, "") }))(t)
	rigtest.Contains(t, fmt.Sprint(audit), "RotateSecretKey", id)
	w.setKeys(old)
	_, err = w.get(a)
	w.refuses(err, id)
	w.setKeys(strings.TrimPrefix(both, old))
	w.intact()
}

func TestARotationThatFailsPartWayChangesNothing(t *testing.T) {
	w := start(t)
	old := w.keys()
	w.must(w.Store.Write(t.Context(), func(tx *store.Tx) error {
		stolen := rigtest.Must(store.SealedSecrets.Get(tx, a))(t)
		stolen.Name = "projects/p/secrets/z"
		return store.SealedSecrets.Put(tx, stolen.Name, stolen)
	}))
	rigtest.Must(w.KeyFile.Add())(t)
	both := w.keys()
	_, err := w.Rotate(t.Context(), false)
	w.refuses(err, "secrets/z is damaged")
	w.setKeys(old)
	w.intact()

	w.setKeys(both)
	if r := rigtest.Must(w.Rotate(t.Context(), true))(t); fmt.Sprint(r.Forgotten) != "[projects/p/secrets/z]" {
		t.Errorf("got %+v", r)
	}
	w.intact()
}

func TestValuesAreWrittenAndReadThroughoutRotations(t *testing.T) {
	w := start(t)
	ctx, stop := context.WithCancel(t.Context())
	var user sync.WaitGroup
	defer user.Wait()
	defer stop()
	user.Go(func() {
		for ctx.Err() == nil {
			if err := w.put(a, ebb.Confidential(a)); err != nil {
				t.Error(err)
			}
			w.intact()
		}
	})
	for range 10 {
		rigtest.Must(w.KeyFile.Add())(t)
		rigtest.Must(w.Rotate(t.Context(), false))(t)
	}
}

func TestAModelGetsNoSecretOfAnotherProject(t *testing.T) {
	w := start(t)
	w.must(w.put("projects/q/secrets/a", "theirs"))
	if value, err := w.get("projects/q/secrets/a"); value != "" || ebb.CodeOf(err) != ebb.InvalidArgument {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestARepositoryStaysPrivateOnceASecretHasPulledFromIt(t *testing.T) {
	w := start(t)
	var got []bool
	for _, pulling := range []bool{false, true, false} {
		got = append(got, rigtest.Must(w.PrivateRepository(t.Context(), "example.com/server", pulling))(t))
	}
	if got = append(got, rigtest.Must(w.PrivateRepository(t.Context(), "example.com/other", false))(t)); fmt.Sprint(got) != "[false true true false]" {
		t.Errorf("got %v", got)
	}
}

func TestADeletedSecretIsKeptForADeploymentInAnotherProject(t *testing.T) {
	w := start(t) // in which a and b have values and no records, as when they have been deleted
	d := ebb.Deployment{DeployedModel: ebb.DeployedModel{Name: "projects/other/locations/l/endpoints/e/deployedModels/1", State: ebb.Deployed}}
	d.Version.Container.Secrets = &ebb.SecretUses{Download: a}
	w.must(w.Store.Write(t.Context(), func(tx *store.Tx) error { return store.Deployments.Put(tx, d.Name, d) }))
	w.must(w.Store.Write(t.Context(), func(tx *store.Tx) error { return secret.Sweep(tx, "projects/p/") }))
	if _, err := w.get(a); err != nil {
		t.Errorf("the one in use: %v", err)
	}
	if _, err := w.get(b); ebb.CodeOf(err) != ebb.NotFound {
		t.Errorf("the other: %v", err)
	}
}

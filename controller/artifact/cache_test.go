package artifact_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

type files = map[string]string

const hub = "hf://owner/repo"

var everySource = []string{"gs://models", "s3://models/", hub}

// world is a cache that fetches four bytes at a time from a store. The drivers learn of the store from the
// environment, so these tests run one at a time.
type world struct {
	*artifact.Cache
	*artifacttest.Store
	t   *testing.T
	cfg artifact.Config
}

func start(t *testing.T, maxBytes int64, content files) *world {
	t.Helper()
	w := &world{Store: artifacttest.Start(t, content), t: t}
	for _, variable := range w.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	w.cfg = artifact.Config{Dir: filepath.Join(t.TempDir(), "cache"), MaxBytes: maxBytes, PieceSize: 4}
	t.Cleanup(func() { equal(t, artifact.RemoveAll(w.cfg.Dir), nil) })
	w.reopen()
	return w
}

func (w *world) reopen() { w.Cache = rigtest.Must(artifact.Open(w.cfg))(w.t) }

// try asks on behalf of a holder, which has a model version of its own.
func (w *world) try(ctx context.Context, holder, uri string, exclude ...string) (string, error) {
	a, err := ebb.Runtime{ArtifactURI: uri, Container: ebb.Container{Artifact: &ebb.ArtifactOptions{Exclude: exclude}}}.ArtifactIn("local")
	if err != nil {
		return "", err
	}
	return w.Acquire(ctx, artifact.Request{Holder: holder, Version: ebb.Name(holder), Artifact: a, Progress: func(string) {}})
}

func (w *world) get(holder, uri string, exclude ...string) string {
	w.t.Helper()
	return rigtest.Must(w.try(w.t.Context(), holder, uri, exclude...))(w.t)
}

func (w *world) fails(uri string, hopeless bool, says string) {
	w.t.Helper()
	path, err := w.try(w.t.Context(), "failing", uri)
	if err == nil || path != "" || artifact.IsHopeless(err) != hopeless || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "secret") {
		w.t.Errorf("%s gave %q, %v; want an error that says %q, hopeless: %v", uri, path, err, says, hopeless)
	}
	w.Release("failing")
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// tree returns what is in a folder, and fails the test if any of it can be written to.
func tree(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	equal(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if mode := rigtest.Must(entry, err)(t); rigtest.Must(mode.Info())(t).Mode().Perm()&0o226 != 0o004 {
			t.Errorf("%s is not read-only for everyone", name)
		}
		if !entry.IsDir() {
			found[name] = string(rigtest.Must(os.ReadFile(filepath.Join(dir, name)))(t))
		}
		return nil
	}), nil)
	return found
}

func TestEverySourceIsDownloadedReadOnlyWithoutItsExcludes(t *testing.T) {
	for _, uri := range everySource {
		want := files{"model.safetensors": "0123456789", "deep/é #1?.json": "{}", "empty": ""}
		w := start(t, 0, want)
		w.Put("original/big.pth", "unwanted")
		equal(t, w.Requests(), 0)
		equal(t, tree(t, w.get("a", uri, "original/")), want)
		equal(t, w.Reads(), []string{
			"deep/é #1?.json bytes=0-1", "model.safetensors bytes=0-3", "model.safetensors bytes=4-7", "model.safetensors bytes=8-9",
		})
		equal(t, w.URIs(), []string{uri})
	}
}

func TestBucketURINamesAFolderOrOneObject(t *testing.T) {
	w := start(t, 0, files{"chat/": "", "chat/w": "small", "chat-large/w": "large", "one.gguf": "1", "one.gguf.bak": "0"})
	for _, bucket := range []string{"gs://models/", "s3://models/"} {
		equal(t, tree(t, w.get("a", bucket+"chat")), files{"w": "small"})
		equal(t, string(rigtest.Must(os.ReadFile(w.get("a", bucket+"one.gguf")))(t)), "1")
		w.fails(bucket+"one", true, "no such object")
	}
}

func TestObjectsWhoseETagIsNoMD5AreAccepted(t *testing.T) {
	want := files{"a.parts": "in two parts", "b.kms": "encrypted", "c.odd": "elsewhere"}
	equal(t, tree(t, start(t, 0, want).get("a", "s3://models")), want)
}

func TestWhatCannotHealIsHopeless(t *testing.T) {
	w := start(t, 5, files{"w": "too large"})
	w.fails("gs://absent/x", true, "does not exist")
	w.fails("s3://private/x", true, "credentials may not read it")
	w.fails("s3://expired/x", true, "ExpiredToken")
	w.fails("gs://expired/x", true, "credentials may not read it")
	w.fails("s3://abroad/x", true, "Set AWS_REGION to eu-west-1")
	w.fails(hub+"@absent", true, "no such repository, revision")
	w.fails(hub, true, "it takes 9 B, and the host's artifact cache holds 5 B")
	t.Setenv("HF_TOKEN", "another_secret")
	w.fails(hub, true, "HF_TOKEN may not read it")
}

func TestNoNameEscapesTheCache(t *testing.T) {
	for _, name := range []string{"../../../escaped", "/escaped", "a/../../../../escaped", "a//b", ".", "w/under-a-file"} {
		w := start(t, 0, files{name: "x", "w": "fine"})
		for _, uri := range everySource {
			w.fails(uri, true, "Rename or exclude")
		}
		equal(t, len(rigtest.Must(os.ReadDir(filepath.Dir(w.cfg.Dir)))(t)), 0)
	}
}

func TestCorruptDownloadIsNeverServed(t *testing.T) {
	for _, uri := range everySource {
		for _, name := range []string{"config.json", "model.safetensors"} {
			w := start(t, 0, files{name: "0123456789"})
			w.Intercept(func(out http.ResponseWriter, r *http.Request, _ string) bool {
				artifacttest.Serve(out, r, "01234X6789")
				return true
			})
			w.fails(uri, false, "does not match the checksum")
			w.reopen()
			equal(t, w.URIs(), nil)
			w.Intercept(nil)
			equal(t, tree(t, w.get("failing", uri)), files{name: "0123456789"})
		}
	}
}

func TestPieceThatBreaksOffIsFetchedAgain(t *testing.T) {
	for _, uri := range everySource {
		w := start(t, 0, files{"w": "0123"})
		var cut atomic.Bool
		w.Intercept(func(out http.ResponseWriter, _ *http.Request, _ string) bool {
			if cut.Swap(true) {
				return false
			}
			out.Header().Set("Content-Length", "4")
			fmt.Fprint(out, "01")
			return true
		})
		equal(t, tree(t, w.get("a", uri)), files{"w": "0123"})
	}
}

func TestArtifactThatChangesDuringItsDownloadIsNotServed(t *testing.T) {
	w := start(t, 0, files{"w.parts": "old weights"})
	w.Intercept(func(http.ResponseWriter, *http.Request, string) bool {
		w.Put("w.parts", "new weights")
		return false
	})
	w.fails("s3://models", false, "changed while it was being downloaded")
	equal(t, tree(t, w.get("a", "s3://models")), files{"w.parts": "new weights"})
}

func TestHoldersShareOneParallelDownloadThatOutlastsTheFirst(t *testing.T) {
	w := start(t, 0, files{"w": "0123456789"})
	arrived, resume := w.Stall("w")
	ctx, leave := context.WithCancel(t.Context())
	var first, others, joined sync.WaitGroup
	first.Go(func() {
		_, err := w.try(ctx, "first", hub)
		equal(t, errors.Is(err, context.Canceled), true)
	})
	for range 3 {
		<-arrived // every piece is asked for before any is answered
	}
	for i := range 4 {
		joined.Add(1)
		join := sync.OnceFunc(joined.Done)
		others.Go(func() {
			path, err := w.Acquire(t.Context(), artifact.Request{
				Holder: fmt.Sprint(i), Artifact: rigtest.Must(ebb.Runtime{ArtifactURI: hub}.ArtifactIn(""))(t),
				Progress: func(words string) {
					if words == "downloading "+hub+": 0 B of 10 B" {
						join()
					}
				},
			})
			equal(t, tree(t, rigtest.Must(path, err)(t)), files{"w": "0123456789"})
		})
	}
	joined.Wait()
	leave()
	first.Wait()
	resume()
	others.Wait()
	equal(t, len(w.Reads())+len(arrived), 3)
}

func TestInterruptedDownloadIsTakenUpWhereItStopped(t *testing.T) {
	w := start(t, 0, files{"w": "0123456789"})
	w.Intercept(func(_ http.ResponseWriter, r *http.Request, _ string) bool {
		if r.Header.Get("Range") != "bytes=4-7" {
			return false
		}
		<-r.Context().Done()
		return true
	})
	ctx, interrupt := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		path, _ := w.try(ctx, "a", hub)
		equal(t, path, "")
	})
	rigtest.Eventually(t, func() error {
		if marks := rigtest.Must(filepath.Glob(w.cfg.Dir + "/*/parts/0/*+*"))(t); len(marks) != 2 {
			return fmt.Errorf("the pieces on the disk are %v", marks)
		}
		return nil
	})
	interrupt()
	wg.Wait()

	w.Intercept(nil)
	w.Reads()
	w.reopen()
	equal(t, w.URIs(), nil)
	equal(t, tree(t, w.get("a", hub)), files{"w": "0123456789"})
	equal(t, w.Reads(), []string{"w bytes=4-7"})
}

func TestVersionKeepsItsFilesAndANewOneLooksAgain(t *testing.T) {
	w := start(t, 0, files{"w": "old"})
	first := w.get("v1", hub)
	w.Reads()
	equal(t, w.get("v2", hub), first)
	equal(t, w.Reads(), nil)

	w.Put("w", "new")
	w.reopen()
	requests := w.Requests()
	equal(t, tree(t, w.get("v1", hub)), files{"w": "old"})
	equal(t, w.Requests(), requests)
	equal(t, tree(t, w.get("v3", hub)), files{"w": "new"})
}

func TestFileThatWentMissingIsFetchedAgain(t *testing.T) {
	want := files{"a": "1", "b": "2"}
	w := start(t, 0, want)
	dir := w.get("a", hub)
	equal(t, errors.Join(os.Chmod(dir, 0o700), os.Remove(filepath.Join(dir, "b"))), nil)
	w.Reads()
	equal(t, tree(t, w.get("a", hub)), want)
	equal(t, w.Reads(), []string{"b bytes=0-0"})
}

func TestCacheEvictsTheLongestUnusedAndNeverWhatIsHeld(t *testing.T) {
	const a, b, c, d = "gs://models/a", "gs://models/b", "gs://models/c", "gs://models/d"
	w := start(t, 9, files{"a/w": "aaa", "b/w": "bbb", "c/w": "ccc", "d/w": "ddd", "large/w": "1234567"})
	held, evicted := w.get("a", a), w.get("c", c)
	w.get("b", b)
	w.fails(d, false, "have room for 0 B beside what is in use")
	w.Release("c")
	w.Release("b")
	w.fails("gs://models/large", false, "have room for 6 B")
	equal(t, w.URIs(), []string{a, b, c})

	foreign := filepath.Join(w.cfg.Dir, "notes")
	rigtest.Touch(t, foreign)
	w.reopen()
	w.Hold("a", held)
	w.get("d", d)
	equal(t, w.URIs(), []string{a, b, d})
	_, err := os.Stat(evicted)
	equal(t, errors.Is(err, fs.ErrNotExist), true)
	equal(t, len(rigtest.Must(os.ReadDir(w.cfg.Dir))(t)), 4)
	rigtest.Must(os.Stat(foreign))(t)
}

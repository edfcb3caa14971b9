package batch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ebb-serving/terraform-provider-ebb/controller/batch"
	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// world is the real loop on a fake clock, with a batch runner.
type world struct {
	*looptest.World
	t         *testing.T
	dir       string
	partBytes int64 // takes effect at the next restart
	halt      func()
}

func run(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	looptest.Run(t, func(t *testing.T, loop *looptest.World) {
		w := &world{World: loop, t: t, dir: t.TempDir()}
		w.serve(echo)
		w.startRunner()
		defer func() { w.halt() }()
		test(t, w)
	})
}

func (w *world) startRunner() {
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan struct{})
	runner := batch.Runner{
		Service: w.Service, Predict: w.Gateway.ServeTrusted, Dir: filepath.Join(w.dir, "spool"), PartBytes: w.partBytes,
		Log: slog.New(slog.NewTextHandler(w.t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
	}
	go func() {
		defer close(done)
		runner.Run(ctx)
	}()
	w.halt = func() {
		cancel()
		<-done
	}
}

// restart stops the controller, does what happens while it is down, and starts it again.
func (w *world) restart(meanwhile func()) {
	w.halt()
	meanwhile()
	w.Restart()
	w.startRunner()
}

// request is what a replica was sent.
type request struct {
	Instances  []json.RawMessage
	Parameters json.RawMessage
	replica    string
	ctx        context.Context
}

func (r request) has(instance string) bool {
	return slices.ContainsFunc(r.Instances, func(i json.RawMessage) bool { return string(i) == instance })
}

// serve sets how the replicas that start from now on answer.
func (w *world) serve(answer func(http.ResponseWriter, request)) {
	w.Fake.Set(func(f *pooltest.Fake) {
		f.Handler = func(spec pool.Spec) http.Handler {
			return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				req := request{replica: spec.ID, ctx: r.Context()}
				if err := json.NewDecoder(r.Body).Decode(&req); err == nil {
					answer(reply, req)
				}
			})
		}
	})
}

func echo(w http.ResponseWriter, r request) {
	indented, _ := json.MarshalIndent(r.Instances, "", " ") // they were parsed
	fmt.Fprintf(w, `{"predictions": %s}`, indented)
}

// slowly takes a second over each request.
func slowly(w http.ResponseWriter, r request) {
	select {
	case <-time.After(time.Second):
		echo(w, r)
	case <-r.ctx.Done():
	}
}

func write(t testing.TB, file, content string) ebb.URI {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return ebb.LocalDisk + ebb.URI(file)
}

func (w *world) file(name, content string) ebb.URI {
	w.t.Helper()
	return write(w.t, filepath.Join(w.dir, name), content)
}

func (w *world) uri(name string) ebb.URI { return ebb.LocalDisk + ebb.URI(filepath.Join(w.dir, name)) }

// numbers returns JSON Lines that count from 1 to n.
func numbers(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

// echoed returns the results of numbers(n) from a model that echoes, without the rows that are listed.
func echoed(n int, except ...int) (lines []string) {
	for i := 1; i <= n; i++ {
		if !slices.Contains(except, i) {
			lines = append(lines, fmt.Sprintf(`{"instance":%d,"prediction":%d}`, i, i))
		}
	}
	return lines
}

// job returns a job that reads these files.
func (w *world) job(uris ...ebb.URI) ebb.BatchJob {
	return ebb.BatchJob{BatchWork: ebb.BatchWork{
		Model: w.Version("serves"), Input: ebb.BatchInput{Format: ebb.FormatJSONL, URIs: uris}, Output: ebb.BatchOutput{URIPrefix: w.uri("out")},
	}}
}

func (w *world) counting(n int) ebb.BatchJob { return w.job(w.file("in.jsonl", numbers(n))) }

func (w *world) submit(job ebb.BatchJob) ebb.Name {
	w.t.Helper()
	return rigtest.Must(w.CreateBatchJob(w.t.Context(), looptest.Here, job, service.Options{}))(w.t).Name
}

func (w *world) status(job ebb.Name) ebb.BatchJob {
	w.t.Helper()
	return rigtest.Must(w.WaitBatchJob(w.t.Context(), job, 0))(w.t)
}

// finish waits for a job to end in this state, and checks that it has left nothing behind.
func (w *world) finish(name ebb.Name, want ebb.JobState) ebb.BatchJob {
	w.t.Helper()
	job := rigtest.Must(w.WaitBatchJob(w.t.Context(), name, 12*time.Hour))(w.t)
	if job.State != want {
		w.t.Fatalf("the job is %s, want %s: %v %+v", job.State, want, job.Error, job.BatchStatus)
	}
	for _, place := range w.Fake.Places() {
		if place.Spec.Deployment.Parent() == name {
			w.t.Errorf("replica %s outlived its job", place.Spec.ID)
		}
	}
	synctest.Wait()
	if _, err := service.Get(w.t.Context(), w.Service, store.Endpoints, name); ebb.CodeOf(err) != ebb.NotFound {
		w.t.Errorf("the job's endpoint outlived it: %v", err)
	}
	return job
}

// output returns the lines of a job's "predictions" or "errors" files.
func output(t testing.TB, job ebb.BatchJob, kind string) (lines []string) {
	t.Helper()
	_, dir := job.OutputDirectory.Split()
	for _, file := range rigtest.Must(filepath.Glob(filepath.Join(dir, kind+"_*.jsonl")))(t) {
		text := string(rigtest.Must(os.ReadFile(file))(t))
		lines = append(lines, strings.Split(strings.TrimSuffix(text, "\n"), "\n")...)
	}
	return lines
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%.3000s", diff)
	}
}

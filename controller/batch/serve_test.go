package batch_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// echoJob returns a job for a real controller, on the test server.
func echoJob(model ebb.Model, format string, in, out ebb.URI) ebb.BatchJob {
	return ebb.BatchJob{BatchWork: ebb.BatchWork{
		Model: model.VersionName, Input: ebb.BatchInput{Format: format, URIs: []ebb.URI{in}}, Output: ebb.BatchOutput{URIPrefix: out},
	}}
}

func submit(t testing.TB, c *rigtest.Controller, job ebb.BatchJob) ebb.BatchJob {
	t.Helper()
	return rigtest.Must(c.SubmitJob(t.Context(), rigtest.Here, job))(t)
}

func await(t testing.TB, c *rigtest.Controller, job ebb.BatchJob, want ebb.JobState) ebb.BatchJob {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rigtest.Patience)
	defer cancel()
	if job = rigtest.Must(c.WaitJob(ctx, job))(t); job.State != want {
		t.Fatalf("the job is %s, want %s: %v", job.State, want, job.Error)
	}
	return job
}

func TestKilledControllerResumesWithNoRowLostOrDoubled(t *testing.T) {
	t.Parallel()
	const total = 50_000
	c, dir := rigtest.Start(t), t.TempDir()
	gate := filepath.Join(dir, "gate") // the model answers only while this exists
	job := echoJob(c.Model("echo"), ebb.FormatJSONL, write(t, filepath.Join(dir, "in"), numbers(total)), ebb.LocalDisk+ebb.URI(dir))
	job.BatchSize, job.StartingReplicaCount, job.ModelParameters = 8, 2, fmt.Appendf(nil, `{"await": %q}`, gate)
	job = submit(t, c, job)

	spool := filepath.Join(c.DataDir, "batch", job.Name.ID(), "predictions.jsonl")
	exceeds := func(before int64, measure func() int64) (now int64) {
		rigtest.Eventually(t, func() error {
			if now = measure(); now <= before {
				return fmt.Errorf("no progress from %d", before)
			}
			return nil
		})
		return now
	}
	var written, counted int64
	c.Stop(os.Kill) // before any replica is ready
	for round := range 5 {
		c.Resume()
		rigtest.Touch(t, gate)
		written = exceeds(written, func() int64 {
			data, _ := os.ReadFile(spool) // it may not exist yet
			return int64(len(data))
		})
		// Even rounds are killed in full flow, with rows on disk that no checkpoint counts. Odd ones come after a checkpoint.
		if round%2 == 1 {
			rigtest.Must(gate, os.Remove(gate))(t)
			counted = exceeds(counted, func() int64 {
				return rigtest.Must(client.Get[ebb.BatchJob](t.Context(), c.Client, job.Name))(t).Stats.Successful
			})
		}
		c.Stop(os.Kill)
	}
	c.Resume()

	job = await(t, c, job, ebb.JobSucceeded)
	equal(t, job.Stats, ebb.CompletionStats{Successful: total})
	equal(t, strings.Join(output(t, job, "predictions"), "\n"), strings.Join(echoed(total), "\n"))
	equal(t, len(rigtest.Must(client.List[ebb.DeployedModel](t.Context(), c.Client, "projects/default/deployedModels"))(t)), 0)
}

func TestAPIShowsJobsAndHidesWhatTheyOwn(t *testing.T) {
	t.Parallel()
	c, dir := rigtest.Start(t), t.TempDir()
	expect := func(method string, path ebb.Name, body string, status int, says ...string) {
		t.Helper()
		reply := rigtest.Must(c.Send(method, "/ebb/v1/"+string(path), body))(t)
		equal(t, reply.Status, status)
		rigtest.Contains(t, reply.Body, says...)
	}
	const jobs = rigtest.Here + "/batchPredictionJobs"
	model := c.Model("stuck", "-start-cue", filepath.Join(dir, "never"))
	body := func(more string) string {
		return fmt.Sprintf(`{"model": %q, "input_config": {"instances_format": "jsonl", "uris": [%q]}, "output_config": {"output_uri_prefix": %q}%s}`,
			model.VersionName, write(t, filepath.Join(dir, "in"), "1\n"), "file://"+dir, more)
	}
	expect(http.MethodPost, jobs, `{"input_config": {"instances_format": "xml", "uris": ["in.csv"]}}`, http.StatusBadRequest,
		`"field":"model"`, "input_config.instances_format", "input_config.uris[0]", "output_config.output_uri_prefix")
	expect(http.MethodPost, jobs, body(`, "pools": ["absent"]`), http.StatusBadRequest, "pools[0]")
	expect(http.MethodPost, jobs+"?validate_only=true", body(""), http.StatusOK)
	for range 2 {
		expect(http.MethodPost, jobs+"?request_id=once", body(`, "state": "SUCCEEDED"`), http.StatusOK, `"PENDING"`)
	}
	all := rigtest.Must(client.List[ebb.BatchJob](t.Context(), c.Client, jobs))(t)
	if len(all) != 1 {
		t.Fatalf("the jobs are %+v", all)
	}
	job := all[0]

	expect(http.MethodGet, rigtest.Here+"/endpoints", "", http.StatusOK, `"items":[]`)
	equal(t, rigtest.Must(c.Predict(job.Name, `{"instances": [1]}`))(t).Status, http.StatusNotFound)
	expect(http.MethodPut, job.Name, body(`, "display_name": "nightly", "batch_size": 64`), http.StatusOK, "nightly")
	expect(http.MethodPut, job.Name, body(`, "batch_size": 65`), http.StatusBadRequest, "Submit a new job")
	rigtest.Eventually(t, func() error {
		if reply := rigtest.Must(c.Send(http.MethodGet, "/ebb/v1/"+string(job.Name)+"/logs", ""))(t); !strings.Contains(reply.Body, "loading") {
			return errors.New(reply.Body)
		}
		return nil
	})
	expect(http.MethodGet, job.Name+"?wait=1ms", "", http.StatusOK, "0 of 1 replicas ready")
	expect(http.MethodPost, job.Name+"/cancel", "", http.StatusOK)
	equal(t, await(t, c, job, ebb.JobCancelled).DisplayName, "nightly")
	expect(http.MethodDelete, job.Name, "", http.StatusOK)
	expect(http.MethodGet, job.Name, "", http.StatusNotFound)
}

// BenchmarkJob times whole jobs, from submission to end, on a real controller and two replicas that echo.
func BenchmarkJob(b *testing.B) {
	for _, c := range []struct{ name, format, key string }{{"jsonl", ebb.FormatJSONL, ""}, {"keyed", ebb.FormatJSONL, "id"}, {"csv", ebb.FormatCSV, ""}} {
		format, key := c.format, c.key
		header, row := "", `{"id": %d, "score": 0.25, "text": %q}`+"\n"
		if format == ebb.FormatCSV {
			header, row = "id,score,text\n", "%d,0.25,%q\n"
		}
		for _, rows := range []int{10_000, 100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, rows), func(b *testing.B) {
				c, dir, text := rigtest.Start(b), b.TempDir(), []byte(header)
				for i := range rows {
					text = fmt.Appendf(text, row, i, "The quick brown fox jumps over the lazy dog, and then it does so again.")
				}
				job := echoJob(c.Model("echo"), format, write(b, filepath.Join(dir, "in"), string(text)), ebb.LocalDisk+ebb.URI(dir))
				job.StartingReplicaCount, job.Instance.KeyField = 2, key
				controller := &process.Process{Pid: int32(c.Process.PID())}
				peak := watchMemory(b, controller)
				for b.Loop() {
					equal(b, await(b, c, submit(b, c, job), ebb.JobSucceeded).Stats.Successful, int64(rows))
				}
				cpu := rigtest.Must(controller.Times())(b)
				b.ReportMetric((cpu.User+cpu.System)/float64(b.N), "controller-cpu-s/op")
				b.ReportMetric(float64(peak())/(1<<20), "peak-MiB")
			})
		}
	}
}

// watchMemory samples a process's resident size until the returned function is called for the highest.
func watchMemory(b *testing.B, p *process.Process) func() uint64 {
	peak := make(chan uint64)
	go func() {
		var highest uint64
		for tick := time.Tick(5 * time.Millisecond); ; {
			if info, err := p.MemoryInfo(); err == nil {
				highest = max(highest, info.RSS)
			}
			select {
			case <-tick:
			case peak <- highest:
				return
			case <-b.Context().Done():
				return
			}
		}
	}()
	return func() uint64 { return <-peak }
}

package batch_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestJobRunsItsStartingCountAndIgnoresTheMaximum(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		var used sync.Map
		w.serve(func(reply http.ResponseWriter, r request) {
			used.Store(r.replica, true)
			time.Sleep(time.Minute)
			echo(reply, r)
		})
		job := w.counting(120)
		job.StartingReplicaCount, job.MaxReplicaCount, job.BatchSize = 3, 10, 1
		name := w.submit(job)
		equal(t, w.status(name).State, ebb.JobPending)
		for _, cpu := range []float64{100, 1} {
			w.SetCPU(cpu)
			w.Pass(8 * time.Minute)
			now := w.status(name)
			equal(t, []int{now.AvailableReplicaCount, len(w.Fake.Places())}, []int{3, 3})
			if s := now.Stats; now.State != ebb.JobRunning || s.Successful == 0 || s.Successful+s.Incomplete != 120 {
				t.Errorf("no progress shows: %+v", now.BatchStatus)
			}
		}
		equal(t, output(t, w.finish(name, ebb.JobSucceeded), "predictions"), echoed(120))
		equal(t, w.Fake.Launches(), 3)
		replicas := 0
		for range used.Range {
			replicas++
		}
		equal(t, replicas, 3)
	})
}

func TestResultsKeepTheInputsOrderAndItsNumbers(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(func(reply http.ResponseWriter, r request) {
			if r.has("9007199254740993") {
				time.Sleep(time.Minute)
			}
			if len(r.Instances) != 2 || string(r.Parameters) != `{"seed":18446744073709551615}` {
				t.Errorf("got %s with %s", r.Instances, r.Parameters)
			}
			echo(reply, r)
		})
		w.file("b[1]/2.jsonl", "1e400\n")
		w.file("b[1]/1.jsonl", "-0.10\n{ \"a\": [1.0] }")
		w.file("b[1]/.hidden.jsonl", "0\n")
		first := w.file("z.jsonl", "9007199254740993\n")
		job := w.job(first, w.uri("b[1]/*.jsonl"), first)
		job.BatchSize, job.ModelParameters = 2, []byte(`{"seed": 18446744073709551615}`)
		job = w.finish(w.submit(job), ebb.JobSucceeded)

		equal(t, output(t, job, "predictions"), []string{
			`{"instance":9007199254740993,"prediction":9007199254740993}`, `{"instance":-0.10,"prediction":-0.10}`,
			`{"instance":{"a":[1.0]},"prediction":{"a":[1.0]}}`, `{"instance":1e400,"prediction":1e400}`,
		})
		equal(t, job.Stats, ebb.CompletionStats{Successful: 4})
		files := rigtest.Must(filepath.Glob(filepath.Join(w.dir, "*", "[p0-9]*", "*")))(t) // of the output and of the spool
		if len(files) != 1 || !regexp.MustCompile(`/out/prediction-chat-\d{8}T\d{6}\.\d{6}Z/predictions_0001\.jsonl$`).MatchString(files[0]) {
			t.Errorf("the files are %q", files)
		}
	})
}

func TestOnlyTheRowsAtFaultGetErrors(t *testing.T) {
	for name, c := range map[string]struct {
		misbehave func(*world, http.ResponseWriter, request)
		says      string
	}{
		"rejected": {func(_ *world, w http.ResponseWriter, _ request) { http.Error(w, "bad shape", http.StatusBadRequest) },
			`{"code":3,"message":"the request failed with HTTP 400: bad shape"}`},
		"exception": {func(_ *world, w http.ResponseWriter, _ request) {
			http.Error(w, "KeyError", http.StatusInternalServerError)
		},
			`{"code":13,"message":"the request failed with HTTP 500: KeyError"}`},
		"too few predictions": {func(_ *world, w http.ResponseWriter, r request) { echo(w, request{Instances: r.Instances[1:]}) },
			"0 predictions for 1 instances"},
		"too many predictions": {func(_ *world, w http.ResponseWriter, r request) {
			echo(w, request{Instances: append(r.Instances, []byte("0"))})
		},
			"2 predictions for 1 instances"},
		"not JSON":   {func(_ *world, w http.ResponseWriter, _ request) { fmt.Fprint(w, `{"predictions": [NaN]}`) }, "not JSON"},
		"not a list": {func(_ *world, w http.ResponseWriter, _ request) { fmt.Fprint(w, `{"predictions": 1}`) }, "not JSON such as"},
		"broken reply": {func(_ *world, w http.ResponseWriter, _ request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, `{"predictions": [1]}`)
		}, `"code":14`},
		"crash": {func(w *world, _ http.ResponseWriter, r request) { w.Fake.Kill(r.replica, "it ran out of memory") }, `"code":14`},
	} {
		for _, size := range []int{1, 8} {
			t.Run(fmt.Sprint(name, " in batches of ", size), func(t *testing.T) {
				run(t, func(t *testing.T, w *world) {
					w.serve(func(reply http.ResponseWriter, r request) {
						if r.has("3") || r.has("21") {
							c.misbehave(w, reply, r)
						} else {
							slowly(reply, r)
						}
					})
					job := w.counting(30)
					job.BatchSize = size
					job = w.finish(w.submit(job), ebb.JobPartiallySucceeded)
					equal(t, job.Stats, ebb.CompletionStats{Successful: 28, Failed: 2})
					equal(t, output(t, job, "predictions"), echoed(30, 3, 21))
					failed := output(t, job, "errors")
					rigtest.Contains(t, failed[0], `{"instance":3,"source":"file://`, `in.jsonl:3"`, c.says)
					rigtest.Contains(t, failed[1], `{"instance":21,`, c.says)
				})
			})
		}
	}
}

func TestRowsThatCannotBeReadAreReportedAndTheFirstTwentyListed(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		job := w.job(w.file("in.jsonl", `{"id": 7, "x": 1}`+"\n"+strings.Repeat("{oops\n", 24)+`{"id": "k"}`))
		job.Instance = ebb.InstanceConfig{KeyField: "id", IncludedFields: []string{"x"}}
		job = w.finish(w.submit(job), ebb.JobPartiallySucceeded)
		equal(t, output(t, job, "predictions"), []string{`{"key":7,"prediction":{"x":1}}`})
		failed := output(t, job, "errors")
		equal(t, []int{len(failed), len(job.PartialFailures)}, []int{25, 20})
		rigtest.Contains(t, failed[0], `{"text":"{oops"`, "in.jsonl:2", "not one JSON value")
		rigtest.Contains(t, failed[24], `{"key":"k"`, `no field \"x\"`)
		rigtest.Contains(t, job.PartialFailures[0].Message, "in.jsonl:2: ")
		equal(t, job.Error, nil)
	})
}

func TestLargeRowsShareNoRequestAndOnePastTheLimitFails(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(func(reply http.ResponseWriter, r request) {
			fmt.Fprintf(reply, `{"predictions": [%d]}`, len(r.Instances))
		})
		text := func(size int) string { return `"` + strings.Repeat("x", size-2) + "\"\r\n" }
		job := w.finish(w.submit(w.job(w.file("in.jsonl", text(ebb.MaxRowBytes)+text(ebb.MaxRowBytes+1)+"1\n"))), ebb.JobPartiallySucceeded)
		equal(t, job.Stats, ebb.CompletionStats{Successful: 2, Failed: 1})
		rigtest.Contains(t, output(t, job, "errors")[0], "in.jsonl:2", "limit of 10 MiB")
	})
}

func TestDeadAndBusyReplicasCostNoRow(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		var requests atomic.Int64
		w.serve(func(reply http.ResponseWriter, r request) {
			if requests.Add(1)%7 == 0 {
				reply.WriteHeader(http.StatusTooManyRequests)
			} else {
				slowly(reply, r)
			}
		})
		job := w.counting(600)
		job.BatchSize = 4
		name := w.submit(job)
		for range 2 {
			w.Pass(looptest.StartTime + 10500*time.Millisecond)
			w.Fake.Close()
		}
		equal(t, output(t, w.finish(name, ebb.JobSucceeded), "predictions"), echoed(600))
		equal(t, w.Fake.Launches(), 3)
	})
}

func TestJobThatCannotWorkFailsWithTheCause(t *testing.T) {
	answer := func(status int) func(*world, *ebb.BatchJob) {
		return func(w *world, _ *ebb.BatchJob) {
			w.serve(func(reply http.ResponseWriter, _ request) { http.Error(reply, "no", status) })
		}
	}
	reading := func(name string) func(*world, *ebb.BatchJob) {
		return func(w *world, job *ebb.BatchJob) { job.Input.URIs = []ebb.URI{w.uri(name)} }
	}
	for says, spoil := range map[string]func(*world, *ebb.BatchJob){
		"absent.jsonl: the controller does not find it": reading("absent.jsonl"),
		"no file that the controller can see matches":   reading("*.csv"),
		"not a regular file":                            reading("."),
		"has no rows":                                   func(w *world, _ *ebb.BatchJob) { w.file("in.jsonl", "\r\n \n") },
		"cannot write to":                               func(w *world, job *ebb.BatchJob) { job.Output.URIPrefix = w.uri("in.jsonl") },
		"was not found":                                 func(w *world, job *ebb.BatchJob) { job.Model = w.Version(pooltest.Missing) },
		"exited with status 3":                          func(w *world, job *ebb.BatchJob) { job.Model = w.Version(pooltest.Crashes) },
		"no row succeeded, and 1024 failed":             answer(http.StatusNotFound),
		"the model answered none of 5 rows":             answer(http.StatusServiceUnavailable),
	} {
		t.Run(says, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				job := w.counting(5000)
				spoil(w, &job)
				job = w.finish(w.submit(job), ebb.JobFailed)
				rigtest.Contains(t, job.Error.Message, says)
				equal(t, int64(len(output(t, job, "errors"))), job.Stats.Failed)
			})
		})
	}
}

// expectPartOf checks that a job on numbers(total) stopped early, and wrote exactly the rows that it counts.
func expectPartOf(t *testing.T, job ebb.BatchJob, total int64) {
	t.Helper()
	if s := job.Stats; s.Successful == 0 || s.Incomplete == 0 || s.Successful+s.Incomplete != total {
		t.Errorf("the counts are %+v", s)
	}
	equal(t, output(t, job, "predictions"), echoed(int(job.Stats.Successful)))
}

func TestJobWhoseReplicasNeverReturnFailsAndKeepsItsResults(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(slowly)
		job := w.counting(5000)
		job.StartTimeout = ebb.Duration(time.Minute)
		name := w.submit(job)
		w.Pass(looptest.StartTime + 3500*time.Millisecond)
		w.Fake.Set(func(f *pooltest.Fake) { f.StartTime = 24 * time.Hour })
		w.Fake.Close()
		job = w.finish(name, ebb.JobFailed)
		rigtest.Contains(t, job.Error.Message, "no ready replica", "start_timeout of 1m", "0 of 1 replicas ready")
		expectPartOf(t, job, 5000)
	})
}

func TestJobIsBoundByQuotaAndItsTimeIsRecorded(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(slowly)
		rigtest.Must(w.CreateQuota(t.Context(), ebb.QuotaName("ml"), ebb.Quota{VCPUs: new(4.0)}, service.Options{}))(t)
		job := w.counting(5000)
		job.StartingReplicaCount = 3
		name := w.submit(job)
		w.Pass(looptest.StartTime + time.Second)
		rigtest.Contains(t, w.status(name).StatusMessage, "2 of 3 replicas ready", "quota")
		job = w.finish(name, ebb.JobSucceeded)
		usage := rigtest.Must(w.Usage(t.Context(), "projects/ml", ""))(t).Items
		if len(usage) != 1 || usage[0].Deployment.Parent() != name || usage[0].Seconds != 2*job.EndTime.Sub(job.CreateTime).Seconds() {
			t.Errorf("the usage is %+v for %+v", usage, job)
		}
	})
}

func TestCancelKeepsWhatIsDoneAndDeleteKeepsTheResults(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(slowly)
		name := w.submit(w.counting(5000))
		w.Pass(looptest.StartTime + 3500*time.Millisecond)
		_, err := w.DeleteBatchJob(t.Context(), name, service.Options{})
		rigtest.Contains(t, fmt.Sprint(err), "is RUNNING. Cancel it")

		equal(t, rigtest.Must(w.CancelBatchJob(t.Context(), name, service.Options{}))(t).State, ebb.JobCancelling)
		job := w.finish(name, ebb.JobCancelled)
		equal(t, rigtest.Must(w.CancelBatchJob(t.Context(), name, service.Options{}))(t).State, ebb.JobCancelled)
		rigtest.Must(w.DeleteBatchJob(t.Context(), name, service.Options{}))(t)
		expectPartOf(t, job, 5000)
	})
}

func TestCancelBeforeAnyReplicaIsReadyHoldsAcrossARestart(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		name := w.submit(w.counting(10))
		w.Pass(time.Second)
		w.restart(func() { rigtest.Must(w.CancelBatchJob(t.Context(), name, service.Options{}))(t) })
		equal(t, w.finish(name, ebb.JobCancelled).Stats, ebb.CompletionStats{Incomplete: 10})
	})
}

func TestRestartsLoseAndDoubleNoRowAcrossFilesAndParts(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(func(reply http.ResponseWriter, r request) {
			if r.has("77") {
				reply.WriteHeader(http.StatusBadRequest)
			} else {
				slowly(reply, r)
			}
		})
		all := strings.SplitAfter(numbers(300), "\n")
		job := w.job(w.file("a", strings.Join(all[:40], "")), w.file("empty", ""), w.file("b", strings.Join(all[40:], "")))
		job.BatchSize, w.partBytes = 10, 1500
		name := w.submit(job)
		w.Pass(looptest.StartTime - time.Second)
		for stretch := 300 * time.Millisecond; !w.status(name).State.Ended(); stretch += 400 * time.Millisecond {
			w.Pass(stretch)
			w.restart(func() {
				// What a kill leaves: lines, and half a line, that no checkpoint counts.
				for _, file := range rigtest.Must(filepath.Glob(filepath.Join(w.dir, "spool/*/*")))(t) {
					write(t, file, string(rigtest.Must(os.ReadFile(file))(t))+"{\"instance\":0}\n{\"inst")
				}
			})
		}
		job = w.finish(name, ebb.JobPartiallySucceeded)
		equal(t, output(t, job, "predictions"), echoed(300, 77))
		equal(t, []int{len(output(t, job, "errors")), len(job.PartialFailures), w.Fake.Launches()}, []int{1, 1, 1})
		if parts := rigtest.Must(filepath.Glob(filepath.Join(w.dir, "out/*/predictions_*")))(t); len(parts) < 5 {
			t.Errorf("the parts are %q", parts)
		}
	})
}

func TestControllersThatTakeTurnsLoseAndDoubleNoRow(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(func(reply http.ResponseWriter, r request) {
			if r.has("77") {
				reply.WriteHeader(http.StatusBadRequest)
			} else {
				slowly(reply, r)
			}
		})
		job := w.job(w.file("a", numbers(1000)))
		job.BatchSize, w.partBytes = 10, 4000
		name := w.submit(job)
		w.Pass(looptest.StartTime - time.Second)
		here, there, between := filepath.Join(w.dir, "spool"), filepath.Join(w.dir, "other"), filepath.Join(w.dir, "between")
		write(t, filepath.Join(there, name.ID(), "predictions.jsonl"), strings.Repeat("from an earlier turn\n", 500))
		turns := 0
		for stretch := 1300 * time.Millisecond; !w.status(name).State.Ended(); stretch += 700 * time.Millisecond {
			w.Pass(stretch)
			w.restart(func() { // on the other machine
				if err := errors.Join(os.Rename(here, between), os.Rename(there, here), os.Rename(between, there)); err != nil {
					t.Fatal(err)
				}
			})
			turns++
		}
		job = w.finish(name, ebb.JobPartiallySucceeded)
		equal(t, output(t, job, "predictions"), echoed(1000, 77))
		equal(t, job.Stats, ebb.CompletionStats{Successful: 999, Failed: 1})
		equal(t, []int{len(output(t, job, "errors")), len(job.PartialFailures), min(turns, 4)}, []int{1, 1, 4})
	})
}

func TestTakeoverDuringTheLastUploadLosesNoRow(t *testing.T) {
	for want, meanwhile := range map[ebb.JobState]func(*world, ebb.BatchJob){
		ebb.JobSucceeded: func(*world, ebb.BatchJob) {},
		ebb.JobCancelled: func(w *world, job ebb.BatchJob) {
			rigtest.Must(w.CancelBatchJob(w.t.Context(), job.Name, service.Options{}))(w.t)
		},
		ebb.JobFailed: func(w *world, job ebb.BatchJob) {
			rigtest.Must(w.DeleteModel(w.t.Context(), job.Model.Base(), service.Options{}))(w.t)
		},
	} {
		t.Run(string(want), func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				name, spool := w.submit(w.counting(3)), filepath.Join(w.dir, "spool")
				w.Pass(time.Second)
				rigtest.Must(0, os.RemoveAll(spool))(t)
				w.file("spool", "not a folder, so the upload is tried again and again")
				w.Pass(looptest.StartTime + 10*time.Second)
				equal(t, []int{int(w.status(name).Stats.Successful), len(w.Fake.Places())}, []int{3, 0})
				w.restart(func() { // on another machine
					rigtest.Must(0, os.Remove(spool))(t)
					meanwhile(w, w.status(name))
				})
				job, done := w.finish(name, want), 0
				if want == ebb.JobSucceeded {
					done = 3
				}
				equal(t, output(t, job, "predictions"), echoed(done))
				equal(t, job.Stats, ebb.CompletionStats{Successful: int64(done), Incomplete: int64(3 - done)})
			})
		})
	}
}

func TestInputThatChangesFailsTheJob(t *testing.T) {
	for name, during := range map[string]func(*world, func()){
		"while the controller is down": (*world).restart,
		"while it is read":             func(_ *world, change func()) { change() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				w.serve(slowly)
				job := w.job(w.file("a", numbers(1000)), w.file("b", "1\n"))
				name := w.submit(job)
				w.Pass(looptest.StartTime + 1500*time.Millisecond)
				during(w, func() { w.file("b", "2\n") })
				rigtest.Contains(t, w.finish(name, ebb.JobFailed).Error.Message, "/b has changed")
			})
		})
	}
}

func TestRewrittenOrAddedFilesDoNotDisturbAResume(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(slowly)
		w.file("a.jsonl", numbers(1000))
		name := w.submit(w.job(w.uri("*.jsonl")))
		w.Pass(looptest.StartTime + 1500*time.Millisecond)
		w.restart(func() {
			w.file("a.jsonl", numbers(1000))
			w.file("0.jsonl", numbers(5))
		})
		equal(t, output(t, w.finish(name, ebb.JobSucceeded), "predictions"), echoed(1000))
	})
}

func TestResultsThatCannotBePublishedAreKept(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		name := w.submit(w.counting(3))
		w.Pass(time.Second)
		if err := os.RemoveAll(filepath.Join(w.dir, "out")); err != nil {
			t.Fatal(err)
		}
		w.file("out", "now a file")
		kept := filepath.Join(w.dir, "spool", name.ID())
		rigtest.Contains(t, w.finish(name, ebb.JobFailed).Error.Message, "cannot write", "kept in "+kept)
		equal(t, string(rigtest.Must(os.ReadFile(filepath.Join(kept, "predictions.jsonl")))(t)), strings.Join(echoed(3), "\n")+"\n")
	})
}

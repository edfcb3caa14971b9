package signals_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	tick   = scaling.DefaultTick
	window = scaling.DefaultWindow
	idle   = 20 * time.Minute
)

// deploy runs a model on a GPU machine. With a minimum of 0 it goes to zero after idle.
func deploy(w *looptest.World, low, high int, metrics ...ebb.Metric) ebb.Name {
	var d ebb.DeployedModel
	d.MachineSpec = &ebb.MachineSpec{MachineType: "g2-standard-12"}
	d.Scaling = ebb.Scaling{MinReplicaCount: &low, MaxReplicaCount: high, Metrics: metrics}
	if low == 0 {
		d.Scaling.ScaleToZero = &ebb.ScaleToZero{MinScaleupPeriod: ebb.Duration(idle), IdleScaledownPeriod: ebb.Duration(idle)}
	}
	return w.Succeed(w.Submit(d))
}

// export gives replicas a metrics page, and returns a function that changes it.
func export(w *looptest.World, page string) func(string) {
	var current atomic.Pointer[string]
	current.Store(&page)
	handle(w, func(rw http.ResponseWriter, r *http.Request) { text(*current.Load())(rw, r) })
	return func(page string) { current.Store(&page) }
}

func handle(w *looptest.World, handler http.HandlerFunc) {
	w.Fake.Set(func(f *pooltest.Fake) {
		f.Handler = func(pool.Spec) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				handler(rw, r)
			})
		}
	})
}

func use(w *looptest.World, cpu, gpu float64) {
	w.Fake.Set(func(f *pooltest.Fake) { f.CPU, f.GPU = cpu, gpu })
}

func notes(w *looptest.World, d ebb.Name) string { return strings.Join(w.Get(d).Status.Notes, "\n") }

func TestByDefaultTheHigherOfCPUAndGPUIsHeldAtSixtyPercent(t *testing.T) {
	looptest.Run(t, func(_ *testing.T, w *looptest.World) {
		for _, c := range []struct {
			cpu, gpu float64
			target   int
		}{{60, 60, 2}, {10, 61, 3}, {61, 10, 3}, {70, 95, 4}} {
			use(w, c.cpu, c.gpu)
			d := deploy(w, 2, 10)
			w.Pass(tick)
			w.Expect(d, 2, c.target)
		}
	})
}

func TestGivenMetricsReplaceTheDefaultsAndTheHighestWins(t *testing.T) {
	looptest.Run(t, func(_ *testing.T, w *looptest.World) {
		export(w, "vllm:num_requests_waiting 12\nvllm:kv_cache_usage_perc 0.7")
		use(w, 10, 100)
		onCPU := deploy(w, 1, 10, cpu)
		w.Pass(window)
		w.Expect(onCPU, 1, 1)

		several := deploy(w, 1, 10, kvCache, waiting, cpu)
		w.Pass(tick)
		w.Expect(several, 1, 3)
	})
}

func TestPinnedGPUIsReportedAndAnIdleDeploymentStillReachesZero(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		use(w, 1, 100)
		d := deploy(w, 0, 3, duty)
		w.Pass(window + 2*tick)
		w.Expect(d, 3, 3)
		rigtest.Contains(t, notes(w, d), "gpu-duty-cycle is pinned at 100%")
		w.Pass(idle - window)
		w.Expect(d, 0, 0)
	})
}

func TestOldNewAndBothKVCacheNamesGiveOneAnswer(t *testing.T) {
	looptest.Run(t, func(_ *testing.T, w *looptest.World) {
		const before, after = "vllm:gpu_cache_usage_perc 0.85\n", "vllm:kv_cache_usage_perc 0.85\n"
		for _, page := range []string{before, after, before + after} {
			export(w, page)
			d := deploy(w, 2, 10, kvCache)
			w.Pass(tick)
			w.Expect(d, 2, 3)
		}
	})
}

func TestMetricThatIsNotExportedIsReportedAndNeverReadAsZero(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		change := export(w, "vllm:kv_cache_usage_perc 0.9")
		d := deploy(w, 1, 3, kvCache)
		w.Pass(window)
		change("llamacpp:requests_processing 1")
		w.Pass(3 * window)
		w.Expect(d, 3, 3)
		rigtest.Contains(t, notes(w, d), "vllm-gpu-cache-usage-perc is unknown", "exports neither vllm:kv_cache_usage_perc nor")

		change("vllm:kv_cache_usage_perc 0")
		w.Pass(window + tick)
		w.Expect(d, 1, 1)
		if got := notes(w, d); got != "" {
			t.Errorf("the status still says %q", got)
		}
	})
}

func TestFrozenGaugeHoldsUpNeitherDrainingNorIdleness(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		export(w, "sglang:num_queue_reqs 9\nsglang:num_running_reqs 4")
		d := deploy(w, 0, 2, waiting)
		w.Pass(window)
		if reply := w.Predict(d); reply.Code != http.StatusOK {
			t.Fatalf("a prediction got %d %s", reply.Code, reply.Body)
		}
		w.Pass(idle - time.Second)
		w.Expect(d, 2, 2)
		w.Pass(time.Second)
		w.Expect(d, 0, 0)
		if running := w.Running(d); len(running) > 0 {
			t.Errorf("%d replicas are still draining", len(running))
		}
	})
}

func TestReplicaThatHangsCostsOnlyItsOwnValue(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		var asked atomic.Int32
		handle(w, func(rw http.ResponseWriter, r *http.Request) {
			if asked.Add(1) == 1 {
				<-r.Context().Done()
			}
			text("tgi_queue_size 20")(rw, r)
		})
		d := deploy(w, 2, 10, waiting)
		w.Pass(2*tick - looptest.StartTime + tick/2)
		w.Expect(d, 2, 4)
		rigtest.Contains(t, notes(w, d), "the server's /metrics did not answer in time")
	})
}

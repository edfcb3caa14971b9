package signals_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

var (
	kvCache = ebb.Metric{Name: ebb.MetricKVCache, Target: 60}
	waiting = ebb.Metric{Name: ebb.MetricWaiting, Target: 5}
	dcgm    = ebb.Metric{Name: ebb.MetricDCGM, Target: 60}
	cpu     = ebb.Metric{Name: ebb.MetricCPU, Target: 60}
	duty    = ebb.Metric{Name: ebb.MetricGPUDuty, Target: 60}
)

// sampled is a pool that only answers Sample.
type sampled struct {
	pool.Pool
	samples map[string]pool.Sample
	calls   atomic.Int32
}

func (s *sampled) Sample(_ context.Context, id string) (pool.Sample, error) {
	s.calls.Add(1)
	if sample, ok := s.samples[id]; ok {
		return sample, nil
	}
	return pool.Sample{}, fmt.Errorf("replica %s is gone", id)
}

func serve(t *testing.T, handler http.HandlerFunc) signals.Replica {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return signals.Replica{ID: "a", Address: server.Listener.Addr().String(), MetricsRoute: "/metrics"}
}

func text(page string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }
}

func read(ctx context.Context, metric ebb.Metric, replicas ...signals.Replica) scaling.Reading {
	return signals.NewCollector(&sampled{}).Collect(ctx, signals.Query{Metrics: []ebb.Metric{metric}, Replicas: replicas})[0]
}

func want(t *testing.T, got scaling.Reading, problem string, values ...float64) {
	t.Helper()
	if !slices.Equal(got.Values, values) || (got.Problem == "") != (problem == "") || !strings.Contains(got.Problem, problem) {
		t.Errorf("%s is %v with the problem %q; want %v and %q", got.Metric.Name, got.Values, got.Problem, values, problem)
	}
}

func TestEachServersGaugesAreUnderstood(t *testing.T) {
	t.Parallel()
	depth := ebb.Metric{Name: "depth", Labels: ebb.Labels{"queue": "fast"}}
	for name, c := range map[string]struct {
		metric ebb.Metric
		page   string
		want   float64
	}{
		"vLLM's cache is averaged over engines": {kvCache, `vllm:kv_cache_usage_perc{engine="0"} 0.25
			vllm:kv_cache_usage_perc{engine="1"} 0.75`, 50},
		"SGLang's cache":          {kvCache, `sglang:token_usage{tp_rank="0"} 0.5`, 50},
		"SGLang's router's cache": {kvCache, `sglang_token_usage 0.5`, 50},
		"llama.cpp's cache":       {kvCache, "llamacpp:predicted_tokens_seconds inf\nllamacpp:kv_cache_usage_ratio 0.25", 25},
		"TensorRT-LLM's cache": {kvCache, `nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="max"} 6239
			nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"} 0.5`, 50},

		"vLLM's queues add up": {waiting, `# TYPE vllm:num_requests_waiting gauge
			vllm:num_requests_waiting{engine="0"} 3
			vllm:num_requests_waiting{engine="1"} 4
			vllm:num_requests_waiting_by_reason{reason="capacity"} 7`, 7},
		"SGLang's repeated queue counts once": {waiting, `sglang:num_queue_reqs{dp_rank="0",tp_rank="0"} 3
			sglang:num_queue_reqs{dp_rank="0",tp_rank="1"} 3
			sglang:num_queue_reqs{dp_rank="1",tp_rank="0"} 4`, 7},
		"SGLang's router's workers add up": {waiting, `sglang_num_queue_reqs{worker_addr="a"} 3
			sglang_num_queue_reqs{worker_addr="b"} 3`, 6},
		"TGI's queue":             {waiting, `tgi_queue_size 9`, 9},
		"llama.cpp's empty queue": {waiting, `llamacpp:requests_deferred 0`, 0},
		"Triton's queues add up": {waiting, `nv_inference_pending_request_count{model="a"} 1
			nv_inference_pending_request_count{model="b"} 2`, 3},
		"TensorRT-LLM's queue before Triton's": {waiting, `nv_inference_pending_request_count 0
			nv_trt_llm_request_metrics{request_type="active"} 64
			nv_trt_llm_request_metrics{request_type="waiting"} 8`, 8},

		"a gauge by name and labels": {depth, `depth{queue="fast",shard="0"} 1.5
			depth{queue="fast",shard="1"} 2 1700000000000
			depth{queue="slow"} NaN`, 3.5},
		"a page with faults elsewhere": {ebb.Metric{Name: "depth"}, "# TYPE depth gauge\r\nother{ oops\r\n# TYPE depth gauge\r\ndepth 2\r\n# EOF", 2},
	} {
		t.Run(name, func(t *testing.T) { want(t, read(t.Context(), c.metric, serve(t, text(c.page))), "", c.want) })
	}
}

func TestWhatIsNotAMeasurementIsUnknown(t *testing.T) {
	t.Parallel()
	metric := ebb.Metric{Name: "depth", Labels: ebb.Labels{"q": "a"}}
	for _, c := range []struct{ page, problem string }{
		{``, "does not export a gauge named depth"},
		{`<html>depth 3</html>`, "does not export a gauge named depth"},
		{`depth_max{q="a"} 3`, "does not export a gauge named depth"},
		{`depth{q="b"} 3`, "not with the metric's labels"},
		{`depth{q="a"} NaN`, "is NaN"},
		{`depth{q="a"} -Inf`, "infinite"},
		{`depth{q="a"} 1e308`, "too large"},
		{`depth{q="a"} three`, "not in Prometheus's text format"},
		{"# TYPE depth counter\n" + `depth{q="a"} 3`, "is not a gauge"},
		{`depth{q="a"} 3` + strings.Repeat("\n", 8<<20), "larger than 8 MiB"},
		{strings.Repeat("depth 3\n", 150_000), "more than 1 MiB of series"},
	} {
		want(t, read(t.Context(), metric, serve(t, text(c.page))), c.problem)
	}
}

func TestFailingPageIsDescribedWithoutItsAddress(t *testing.T) {
	t.Parallel()
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed to another address") })
	for problem, handler := range map[string]http.HandlerFunc{
		"answers with status 404": http.NotFound,
		"answers with status 302": http.RedirectHandler("http://"+elsewhere.Address+"/metrics/", http.StatusFound).ServeHTTP,
		"gave no complete answer": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			text("tgi_queue_size 1")(w, r)
		},
	} {
		if got := read(t.Context(), waiting, serve(t, handler)); got.Problem != "the server's /metrics "+problem || len(got.Values) > 0 {
			t.Errorf("got %+v, want %q", got, problem)
		}
	}
	closed := httptest.NewServer(nil)
	closed.Close()
	gone := signals.Replica{Address: closed.Listener.Addr().String(), MetricsRoute: "/metrics"}
	want(t, read(t.Context(), waiting, gone), "the server's /metrics refuses connections")
}

func TestRedirectToATrailingSlashIsFollowed(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/metrics/", text("tgi_queue_size 1"))
	want(t, read(t.Context(), waiting, serve(t, mux.ServeHTTP)), "", 1)
}

func TestEachPageAndSampleIsFetchedOncePerTick(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int32
	replica := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		text("vllm:kv_cache_usage_perc 0.5\nvllm:num_requests_waiting 2\ndepth 3")(w, r)
	})
	p := &sampled{samples: map[string]pool.Sample{"a": {CPU: 10, GPUDuty: 20}}}
	got := signals.NewCollector(p).Collect(t.Context(), signals.Query{
		Metrics:  []ebb.Metric{kvCache, waiting, {Name: "depth"}, cpu, duty, {Name: ebb.MetricRequests}},
		Replicas: []signals.Replica{replica}, Arrivals: 75, Interval: 15 * time.Second,
	})
	for i, value := range []float64{50, 2, 3, 10, 20, 300} {
		want(t, got[i], "", value)
	}
	if fetches.Load() != 1 || p.calls.Load() != 1 {
		t.Errorf("the page was fetched %d times, and the pool asked %d times", fetches.Load(), p.calls.Load())
	}
}

func TestReplicaThatCannotBeMeasuredLeavesTheOthersValues(t *testing.T) {
	t.Parallel()
	p := &sampled{samples: map[string]pool.Sample{"a": {CPU: 10, GPUDuty: 20}, "b": {CPU: 30, GPUProblem: "GPU is lost"}}}
	collect := func(metric ebb.Metric, ids ...string) scaling.Reading {
		q := signals.Query{Metrics: []ebb.Metric{metric}}
		for _, id := range ids {
			q.Replicas = append(q.Replicas, signals.Replica{ID: id})
		}
		return signals.NewCollector(p).Collect(t.Context(), q)[0]
	}
	want(t, collect(duty, "a", "b"), "GPU is lost", 20)
	want(t, collect(cpu, "a", "b", "c"), "the pool cannot measure a replica", 10, 30)
	if x, y := collect(duty, "b", "c").Problem, collect(duty, "d", "b").Problem; x != y {
		t.Errorf("the same faults read %q and %q", x, y)
	}
}

func TestDCGMIsMatchedToEachReplicaByUUID(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int32
	exporter := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		text(`# TYPE DCGM_FI_DEV_GPU_UTIL gauge
			DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-0",container="x"} 10
			DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-0",container="y"} 10
			DCGM_FI_DEV_GPU_UTIL{gpu="1",UUID="GPU-1"} 40
			DCGM_FI_DEV_GPU_UTIL{gpu="2",UUID="GPU-2"} 90
			DCGM_FI_DEV_GPU_UTIL{gpu="3",UUID="GPU-3"} 2147483634
			DCGM_FI_DEV_GPU_UTIL{gpu="4",UUID="GPU-foreign"} 100`)(w, r)
	})
	collector := signals.NewCollector(&sampled{samples: map[string]pool.Sample{
		"a": {GPUs: []string{"GPU-0", "GPU-1"}}, "b": {GPUs: []string{"GPU-2"}},
		"blank": {GPUs: []string{"GPU-3"}}, "unlisted": {GPUs: []string{"GPU-2", "GPU-9"}},
	}})
	collect := func(url string, ids ...string) scaling.Reading {
		q := signals.Query{Metrics: []ebb.Metric{dcgm}}
		for _, id := range ids {
			q.Replicas = append(q.Replicas, signals.Replica{ID: id, Pool: ebb.Pool{DCGMExporterURL: url}})
		}
		return collector.Collect(t.Context(), q)[0]
	}
	url := "http://" + exporter.Address + "/metrics"
	want(t, collect(url, "a", "b"), "", 25, 90)
	if fetches.Load() != 1 {
		t.Errorf("the exporter was asked %d times in one tick", fetches.Load())
	}
	want(t, collect(url, "blank", "unlisted"), "has no DCGM_FI_DEV_GPU_UTIL for a replica's GPU")
	want(t, collect("", "a"), "has no dcgm_exporter_url")
}

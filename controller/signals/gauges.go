package signals

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// gauge is one way in which a server may export a metric.
type gauge struct {
	name    string
	labels  ebb.Labels
	combine func([]series) float64 // is given at least one
}

// serverGauges lists each metric's names. The first that a page has is used alone, because some servers export the
// same figure under two.
var serverGauges = map[string][]gauge{
	ebb.MetricKVCache: {
		{"vllm:kv_cache_usage_perc", nil, meanPercent},
		{"vllm:gpu_cache_usage_perc", nil, meanPercent},
		{"sglang:token_usage", nil, meanPercent},
		{"sglang_token_usage", nil, meanPercent},
		{"llamacpp:kv_cache_usage_ratio", nil, meanPercent},
		{"nv_trt_llm_kv_cache_block_metrics", ebb.Labels{"kv_cache_block_type": "fraction"}, meanPercent},
	},
	ebb.MetricWaiting: {
		{"vllm:num_requests_waiting", nil, sum},
		{"sglang:num_queue_reqs", nil, sumOfQueues},
		{"sglang_num_queue_reqs", nil, sumOfQueues},
		{"tgi_queue_size", nil, sum},
		{"llamacpp:requests_deferred", nil, sum},
		// TensorRT-LLM takes requests off Triton's queue at once, and keeps them waiting in its own.
		{"nv_trt_llm_request_metrics", ebb.Labels{"request_type": "waiting"}, sum},
		{"nv_inference_pending_request_count", nil, sum},
	},
}

// gaugesOf returns where a replica's own page may have the metric. Most built-in metrics are not there.
func gaugesOf(metric ebb.Metric) []gauge {
	if metric.Kind().FullName == "" {
		return []gauge{{metric.Name, metric.Labels, sum}}
	}
	return serverGauges[metric.Name]
}

func (s source) gauge(metric ebb.Metric) (float64, error) {
	page, err := s.page()
	if err != nil {
		return 0, err
	}
	gauges := gaugesOf(metric)
	for _, g := range gauges {
		found, err := page.find(g.name, g.labels)
		if err != nil {
			return 0, err
		}
		if len(found) > 0 {
			return g.combine(found), nil
		}
	}
	switch name := gauges[0].name; {
	case len(gauges) > 1:
		return 0, fmt.Errorf("the server exports neither %s nor a known equivalent", name)
	case page[name] != nil:
		return 0, fmt.Errorf("the server exports %s, but not with the metric's labels", name)
	default:
		return 0, fmt.Errorf("the server does not export a gauge named %s", name)
	}
}

func sum(all []series) (total float64) {
	for _, s := range all {
		total += s.value
	}
	return total
}

func mean(all []series) float64 { return sum(all) / float64(len(all)) }

// meanPercent is for fractions from 0 to 1, which is what vLLM's "perc" gauges hold too.
func meanPercent(all []series) float64 { return min(100*mean(all), 100) }

// sumOfQueues counts each of SGLang's queues once. Every tensor and pipeline rank repeats its queue's length,
// while data-parallel ranks, and the workers behind a router, have queues of their own.
func sumOfQueues(all []series) (total float64) {
	type queue struct{ worker, rank string }
	lengths := map[queue]float64{}
	for _, s := range all {
		q := queue{s.labels["worker_addr"], s.labels["dp_rank"]}
		lengths[q] = max(lengths[q], s.value)
	}
	for _, length := range lengths {
		total += length
	}
	return total
}

const dcgmUtilisation = "DCGM_FI_DEV_GPU_UTIL"

// dcgm returns the mean over the replica's own GPUs.
func (s source) dcgm() (float64, error) {
	sample, err := s.sample()
	switch {
	case err != nil:
		return 0, err
	case sample.Exporter != nil:
		return s.utilisation(sample.Exporter.URL, sample.Exporter.Labels)
	case len(sample.GPUs) == 0:
		return 0, errors.New(cmp.Or(sample.GPUProblem, "the replica has no GPU"))
	case s.exporterURL == "":
		return 0, errors.New("the replica's pool has no dcgm_exporter_url")
	}
	total := 0.0
	for _, uuid := range sample.GPUs {
		busy, err := s.utilisation(s.exporterURL, ebb.Labels{"UUID": uuid}) // a GPU is listed once for each container that uses it
		if err != nil {
			return 0, err
		}
		total += busy
	}
	return total / float64(len(sample.GPUs)), nil
}

// utilisation returns the mean of an exporter's series with the labels.
func (s source) utilisation(url string, labels ebb.Labels) (float64, error) {
	page, err := s.exporter(url)
	if err != nil {
		return 0, err
	}
	found, err := page.find(dcgmUtilisation, labels)
	if err != nil {
		return 0, err
	}
	// DCGM marks a field that it could not read with a huge number.
	if found = slices.DeleteFunc(found, func(s series) bool { return s.value < 0 || s.value > 100 }); len(found) == 0 {
		return 0, fmt.Errorf("the pool's dcgm-exporter has no %s for a replica's GPU", dcgmUtilisation)
	}
	return mean(found), nil
}

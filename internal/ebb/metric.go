package ebb

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// The keywords of the built-in metrics.
const (
	MetricCPU      = "cpu-usage"
	MetricGPUDuty  = "gpu-duty-cycle"
	MetricDCGM     = "dcgm-fi-dev-gpu-util"
	MetricKVCache  = "vllm-gpu-cache-usage-perc"
	MetricWaiting  = "vllm-num-requests-waiting"
	MetricRequests = "request-counts-per-minute"
	MetricBacklog  = "pubsub-undelivered-messages"
)

// The labels that name a Pub/Sub subscription.
const (
	LabelProjectID      = "project_id"
	LabelSubscriptionID = "subscription_id"
)

// DefaultUtilisation is the target, in percent, of CPU use and GPU duty cycle.
const DefaultUtilisation = 60

const maxTarget = 1e9

// Metric is one signal to scale on, with the value that each replica should be held at.
type Metric struct {
	// Name is a built-in metric's keyword or full name, or the name of a gauge on the replica's metrics page.
	Name   string  `json:"name"`
	Target float64 `json:"target,omitempty"`
	// Labels name the Pub/Sub subscription, or pick the series of a gauge.
	Labels Labels `json:"labels,omitempty"`
}

// MetricKind describes how a metric is measured.
type MetricKind struct {
	Keyword       string
	FullName      string  // empty for a replica's own gauge
	Percent       bool    // runs from 0 to 100
	Total         bool    // measured once for the deployment, not on each replica
	NeedsGPU      bool    // meaningless without an accelerator
	DefaultTarget float64 // zero means that a target is required
}

// BuiltInMetrics returns the metrics that Vertex AI defines.
func BuiltInMetrics() []MetricKind {
	const online, prometheus = "aiplatform.googleapis.com/prediction/online/", "prometheus.googleapis.com/vertex_"
	return []MetricKind{
		{Keyword: MetricCPU, FullName: online + "cpu/utilization", Percent: true, DefaultTarget: DefaultUtilisation},
		{
			Keyword: MetricGPUDuty, FullName: online + "accelerator/duty_cycle",
			Percent: true, NeedsGPU: true, DefaultTarget: DefaultUtilisation,
		},
		{Keyword: MetricDCGM, FullName: prometheus + "dcgm_fi_dev_gpu_util", Percent: true, NeedsGPU: true},
		{Keyword: MetricKVCache, FullName: prometheus + "vllm_gpu_cache_usage_perc", Percent: true},
		{Keyword: MetricWaiting, FullName: prometheus + "vllm_num_requests_waiting"},
		{Keyword: MetricRequests, FullName: online + "request_count", Total: true},
		{Keyword: MetricBacklog, FullName: "pubsub.googleapis.com/subscription/num_undelivered_messages", Total: true},
	}
}

// Kind looks the metric up. Any name that is not built in is taken as a replica's own gauge.
func (m Metric) Kind() MetricKind {
	for _, kind := range BuiltInMetrics() {
		if strings.EqualFold(m.Name, kind.Keyword) || strings.EqualFold(m.Name, kind.FullName) {
			return kind
		}
	}
	return MetricKind{Keyword: m.Name}
}

// WithDefaults returns the metric under its keyword, with its target filled in.
func (m Metric) WithDefaults() Metric {
	kind := m.Kind()
	m.Name, m.Target = kind.Keyword, cmp.Or(m.Target, kind.DefaultTarget)
	return m
}

var (
	gaugeName      = newPattern(`^[a-zA-Z_:][a-zA-Z0-9_:]{0,255}$`)
	subscriptionID = newPattern(`^[a-zA-Z][a-zA-Z0-9_.~+%-]{0,62}$`)
	cloudProjectID = newPattern(`^[a-z0-9][a-z0-9.:-]{0,62}$`)
)

func (m Metric) validate() (v Violations) {
	kind := m.Kind()
	builtIn := kind.FullName != ""
	if !builtIn && !gaugeName.MatchString(m.Name) {
		var keywords []string
		for _, k := range BuiltInMetrics() {
			keywords = append(keywords, k.Keyword)
		}
		v.Add("name", "%.100q is not a metric: use one of %s, its full name, or the name of a Prometheus gauge that the model exports",
			m.Name, strings.Join(keywords, ", "))
		return v
	}

	switch target := m.WithDefaults().Target; {
	case target == 0:
		v.Add("target", "is required for %s, and must be above 0", kind.Keyword)
	case kind.Percent && (target < 1 || target > 100 || target != math.Trunc(target)):
		v.Add("target", "must be a whole percentage from 1 to 100, not %v", target)
	case builtIn && target != math.Trunc(target):
		v.Add("target", "must be a whole number, not %v", target)
	case target < 0.001 || target > maxTarget:
		v.Add("target", "must be from 0.001 to %.0f, not %v", maxTarget, target)
	}

	switch {
	case kind.Keyword == MetricBacklog:
		if len(m.Labels) != 2 || !cloudProjectID.MatchString(m.Labels[LabelProjectID]) ||
			!subscriptionID.MatchString(m.Labels[LabelSubscriptionID]) {
			v.Add("labels", "must hold just %s and %s, each a short ID of at most 63 characters", LabelProjectID, LabelSubscriptionID)
		}
	case builtIn && len(m.Labels) > 0:
		v.Add("labels", "%s takes no labels", kind.Keyword)
	default:
		for _, key := range slices.Sorted(maps.Keys(m.Labels)) {
			if !envName.MatchString(key) {
				v.Add("labels", "%.80q is not a Prometheus label name", key)
			}
		}
	}
	return v
}

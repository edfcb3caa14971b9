package gateway

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// How a request that was held ended up.
const (
	heldServed   = "served"
	heldUnserved = "unserved"
)

type metrics struct {
	requests, held, misses, ejections *prometheus.CounterVec
	latency, wait                     *prometheus.HistogramVec
	open, queued                      *prometheus.GaugeVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	const prefix, deployment = "ebb_gateway_", "deployment"
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(r).NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, append([]string{deployment}, labels...))
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return promauto.With(r).NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{deployment})
	}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return promauto.With(r).NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, []string{deployment})
	}
	return &metrics{
		requests:  counter("requests_total", "Requests routed to a deployment, by HTTP status.", "code"),
		held:      counter("held_requests_total", "Requests that waited while no replica was ready, by whether one then took them.", "outcome"),
		misses:    counter("missed_requests_total", "Requests that waited longer than max_wait for a slot, or were refused one."),
		ejections: counter("ejections_total", "Times that a replica was taken out because a connection to it failed."),
		latency:   histogram("request_duration_seconds", "Time from a request's arrival to the end of its reply.", prometheus.ExponentialBuckets(0.001, 2.5, 15)),
		wait:      histogram("queue_wait_seconds", "Time in the queue, of the requests that waited.", prometheus.ExponentialBuckets(0.004, 4, 10)),
		open:      gauge("open_requests", "Requests that are in flight or queued."),
		queued:    gauge("queued_requests", "Requests that wait for a replica to be ready, or to have a free slot."),
	}
}

// meters are one deployment's series, looked up once. Its backend's lock guards them.
type meters struct {
	all        *metrics
	deployment string

	requests          map[int]prometheus.Counter // by status; nil once the deployment is forgotten
	served, unserved  prometheus.Counter         // of those that were held
	misses, ejections prometheus.Counter
	latency           prometheus.Observer
	wait              prometheus.Observer // nil until a request has waited, as many deployments never queue
	open, queued      prometheus.Gauge
}

func (m *metrics) of(deployment ebb.Name) meters {
	name := string(deployment)
	return meters{
		all: m, deployment: name, requests: map[int]prometheus.Counter{},
		served: m.held.WithLabelValues(name, heldServed), unserved: m.held.WithLabelValues(name, heldUnserved),
		misses: m.misses.WithLabelValues(name), ejections: m.ejections.WithLabelValues(name),
		latency: m.latency.WithLabelValues(name), open: m.open.WithLabelValues(name), queued: m.queued.WithLabelValues(name),
	}
}

func (m *meters) observe(status int, took time.Duration) {
	if m.requests == nil {
		return // a request that outlasts its deployment must not bring the series back
	}
	counter := m.requests[status]
	if counter == nil {
		counter = m.all.requests.WithLabelValues(m.deployment, strconv.Itoa(status))
		m.requests[status] = counter
	}
	counter.Inc()
	m.latency.Observe(took.Seconds())
}

// observeWait counts a stay in the queue. held says that no replica was ready when it began.
func (m *meters) observeWait(took time.Duration, held, served bool) {
	if m.requests == nil {
		return
	}
	if m.wait == nil {
		m.wait = m.all.wait.WithLabelValues(m.deployment)
	}
	m.wait.Observe(took.Seconds())
	if held && served {
		m.served.Inc()
	} else if held {
		m.unserved.Inc()
	}
}

// forget names each series, because a search by label would go through those of every deployment.
func (m *meters) forget() {
	all, name := m.all, m.deployment
	for status := range m.requests {
		all.requests.DeleteLabelValues(name, strconv.Itoa(status))
	}
	m.requests = nil
	all.held.DeleteLabelValues(name, heldServed)
	all.held.DeleteLabelValues(name, heldUnserved)
	for _, vec := range []*prometheus.MetricVec{
		all.misses.MetricVec, all.ejections.MetricVec, all.latency.MetricVec, all.wait.MetricVec, all.open.MetricVec, all.queued.MetricVec,
	} {
		vec.DeleteLabelValues(name)
	}
}

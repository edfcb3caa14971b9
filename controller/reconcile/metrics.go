package reconcile

import (
	"cmp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func perDeployment(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("ebb_deployment_"+name, help, append([]string{"deployment"}, labels...), nil)
}

var (
	infoMetric     = perDeployment("info", "Always 1.", "project", "endpoint", "model")
	readyMetric    = perDeployment("ready_replicas", "Replicas that take requests.")
	targetMetric   = perDeployment("target_replicas", "Replicas that the scaler wants.")
	minMetric      = perDeployment("min_replicas", "The minimum in force. Absent until the deploy has succeeded, and after its end.")
	maxMetric      = perDeployment("max_replicas", "The maximum in force. Absent until the deploy has succeeded, and after its end.")
	blockedMetric  = perDeployment("blocked", "1 while the quota, or a pool's capacity, refuses it a replica.", "cause")
	startMetric    = perDeployment("start_seconds", "How long the latest replica waited for its host, its image and the model's load.", "stage")
	expiryMetric   = perDeployment("expiry_timestamp_seconds", "When it will be undeployed, for flex-start or for its time at zero. Absent if never.")
	costMetric     = perDeployment("hourly_cost", "What its replicas cost for an hour, in the currency of the pools' prices.")
	wakesMetric    = perDeployment("wakes_total", "Times that it left zero.")
	failuresMetric = perDeployment("replica_failures_total", "Replicas that crashed or failed to start.")

	signalMetric        = perDeployment("signal", "A scaling metric at the last tick, in the unit of its target. Absent while unknown.", "metric")
	signalTargetMetric  = perDeployment("signal_target", "The target, for each replica, of a metric that it scales on.", "metric")
	signalUnknownMetric = perDeployment("signal_unknown", "1 while a metric that it scales on is missing or stale, which blocks scale-down.", "metric")
)

// metrics makes a deployment's series from its figures at each scrape, so that none can outlast them.
type metrics struct {
	steps, readings, wakes prometheus.Histogram
	stepErrors             prometheus.Counter

	mu          sync.Mutex // guards the map and what it points to
	deployments map[ebb.Name]*figures
}

// figures are what a deployment's actor last exported.
type figures struct {
	state      ebb.State
	model      ebb.Name
	status     ebb.Status
	scaling    ebb.Scaling
	expiry     time.Time
	hourlyCost float64

	overQuota, outOfRoom bool
	waking               bool
	wakes, failures      int

	readings []scaling.Reading
	scaled   int // how many of the readings it scales on
}

func newMetrics(r prometheus.Registerer) *metrics {
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return promauto.With(r).NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	quick := prometheus.ExponentialBuckets(0.0001, 4, 10)
	m := &metrics{
		steps:    histogram("ebb_loop_step_duration_seconds", "How long a deployment's reconciling step took.", quick),
		readings: histogram("ebb_loop_signal_read_duration_seconds", "How long a tick took to read a deployment's signals.", quick),
		wakes:    histogram("ebb_wake_duration_seconds", "The time from leaving zero to the first ready replica.", prometheus.ExponentialBuckets(0.125, 2, 15)),
		stepErrors: promauto.With(r).NewCounter(prometheus.CounterOpts{
			Name: "ebb_loop_step_errors_total", Help: "Reconciling steps that failed, and were tried again.",
		}),
		deployments: map[ebb.Name]*figures{},
	}
	if r != nil {
		r.MustRegister(prometheus.CollectorFunc(m.collect))
	}
	return m
}

func (m *metrics) update(deployment ebb.Name, change func(*figures)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.deployments[deployment] == nil {
		m.deployments[deployment] = new(figures)
	}
	change(m.deployments[deployment])
}

func (m *metrics) forget(deployment ebb.Name) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.deployments, deployment)
}

func (m *metrics) stepped(began time.Time, err error) {
	m.steps.Observe(time.Since(began).Seconds())
	if err != nil {
		m.stepErrors.Inc()
	}
}

// setSignals takes a tick's readings, of which the first so many are scaled on.
func (m *metrics) setSignals(deployment ebb.Name, readings []scaling.Reading, scaled int) {
	m.update(deployment, func(f *figures) { f.readings, f.scaled = readings, scaled })
}

func (m *metrics) replicaFailed(deployment ebb.Name) {
	m.update(deployment, func(f *figures) { f.failures++ })
}

// export updates the deployment's figures after a step.
func (a *actor) export(now time.Time, status ebb.Status) {
	d, m, cost := a.deployment, a.parent.metrics, 0.0
	for _, r := range a.replicas {
		cost += r.HourlyCost()
	}
	short := a.count((*replica).active) < status.TargetReplicaCount // a refusal that the next pool made up for blocks nothing
	m.update(a.name, func(f *figures) {
		if !f.status.ZeroSince.IsZero() && status.TargetReplicaCount > 0 {
			f.wakes, f.waking = f.wakes+1, true
		}
		if f.waking && status.AvailableReplicaCount > 0 {
			m.wakes.Observe(now.Sub(status.WakeTime).Seconds())
		}
		f.waking = f.waking && status.TargetReplicaCount > 0 && status.AvailableReplicaCount == 0
		f.state, f.model, f.status, f.scaling, f.hourlyCost = d.State, d.Model, status, d.Scaling, cost
		f.overQuota, f.outOfRoom = short && a.obstacles.quota != nil, short && len(a.obstacles.pools) > 0
		f.expiry = cmp.Or(d.ExpireTime, a.undeployTime()) // flex-start ends long before the time at zero could
	})
}

func (m *metrics) collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	all := make(map[ebb.Name]figures, len(m.deployments))
	for name, f := range m.deployments {
		all[name] = *f
	}
	m.mu.Unlock()
	for name, f := range all {
		f.collect(name, out)
	}
}

func (f figures) collect(name ebb.Name, out chan<- prometheus.Metric) {
	send := func(kind prometheus.ValueType, desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, kind, value, append([]string{string(name)}, labels...)...)
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		send(prometheus.GaugeValue, desc, value, labels...)
	}

	gauge(infoMetric, 1, name.Project(), name.Parent().ID(), f.model.ID()+"@"+f.model.Version())
	gauge(readyMetric, float64(f.status.AvailableReplicaCount))
	gauge(targetMetric, float64(f.status.TargetReplicaCount))
	gauge(blockedMetric, oneIf(f.overQuota), string(ebb.LimitQuota))
	gauge(blockedMetric, oneIf(f.outOfRoom), string(ebb.LimitCapacity))
	gauge(costMetric, f.hourlyCost)
	send(prometheus.CounterValue, wakesMetric, float64(f.wakes))
	send(prometheus.CounterValue, failuresMetric, float64(f.failures))
	if f.state == ebb.Deployed {
		gauge(minMetric, float64(f.scaling.Min()))
		gauge(maxMetric, float64(f.scaling.Max()))
		if !f.expiry.IsZero() {
			gauge(expiryMetric, float64(f.expiry.Unix()))
		}
	}
	if start := f.status.LastStart; start != (ebb.StartTimes{}) {
		gauge(startMetric, start.Host.Std().Seconds(), string(ebb.WaitHost))
		gauge(startMetric, start.Image.Std().Seconds(), string(ebb.WaitImage))
		gauge(startMetric, start.Load.Std().Seconds(), string(ebb.WaitLoad))
	}
	seen := map[string]bool{}
	for i, r := range f.readings {
		if seen[r.Metric.Name] { // one gauge can be listed twice, with different labels
			continue
		}
		if seen[r.Metric.Name] = true; len(r.Values) > 0 {
			gauge(signalMetric, r.Mean(), r.Metric.Name)
		}
		if i < f.scaled {
			gauge(signalTargetMetric, r.Metric.Target, r.Metric.Name)
			gauge(signalUnknownMetric, oneIf(r.Problem != ""), r.Metric.Name)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

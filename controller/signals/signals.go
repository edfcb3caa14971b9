// Package signals reads the metrics that deployments scale on.
package signals

import (
	"context"
	"errors"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Query asks for one deployment's readings at one tick.
type Query struct {
	Metrics  []ebb.Metric // with their defaults filled in
	Replicas []Replica    // the ready ones
	Arrivals uint64       // requests that reached the gateway during Interval
	Interval time.Duration
}

// Replica is a ready replica to read from.
type Replica struct {
	ID           string
	Address      string
	MetricsRoute string
	Pool         ebb.Pool
}

// Dialer is a pool whose replicas are not reached over the controller's own network.
type Dialer interface {
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Collector reads signals. It is safe for concurrent use, and holds nothing that needs closing.
type Collector struct {
	pool                pool.Pool
	replicas, exporters http.RoundTripper
	backlogs            backlogs
}

// NewCollector returns a Collector for the replicas of p.
func NewCollector(p pool.Pool) *Collector {
	replicas := newTransport()
	if dialer, ok := p.(Dialer); ok {
		replicas.DialContext = dialer.Dial
	}
	return &Collector{pool: p, replicas: replicas, exporters: newTransport()}
}

// Collect returns one reading for each metric. What cannot be read before ctx ends is unknown, never zero.
//
// A reading's Problem is stored whenever it changes, so it names no replica, port or measurement.
func (c *Collector) Collect(ctx context.Context, q Query) []scaling.Reading {
	sources := c.sources(ctx, q)
	readings := make([]scaling.Reading, len(q.Metrics))
	var wg sync.WaitGroup
	for i, metric := range q.Metrics {
		wg.Go(func() {
			switch metric.Name {
			case ebb.MetricRequests:
				// Whole requests, so that a tick that comes a moment early does not turn 300 a minute into 300.01.
				readings[i] = gather(result{value: math.Round(float64(q.Arrivals) / q.Interval.Minutes())})
			case ebb.MetricBacklog:
				readings[i] = gather(c.backlogs.read(ctx, metric.Labels, len(q.Replicas) > 0))
			default:
				readings[i] = readReplicas(sources, metric)
			}
			readings[i].Metric = metric
		})
	}
	wg.Wait()
	return readings
}

// result is one measurement, or why there is none.
type result struct {
	value float64
	cores float64 // for CPU use
	err   error
}

func measured(value float64, err error) result { return result{value: value, err: err} }

func gather(results ...result) (reading scaling.Reading) {
	for _, r := range results {
		if r.err == nil {
			reading.Values, reading.Cores = append(reading.Values, r.value), r.cores
		} else {
			reading.Problem = max(reading.Problem, r.err.Error()) // the same one, in whichever order the replicas come
		}
	}
	return reading
}

// source is what can be read about one replica. Each part is fetched when a metric first needs it, and only once.
type source struct {
	sample func() (pool.Sample, error)
	page   func() (page, error)
	// exporter returns a page of dcgm-exporter, which the replicas that have the same one share.
	exporter    func(url string) (page, error)
	exporterURL string // its pool's
}

func (c *Collector) sources(ctx context.Context, q Query) []source {
	var names []string
	for _, metric := range q.Metrics {
		for _, g := range gaugesOf(metric) {
			names = append(names, g.name)
		}
	}
	var pages sync.Map
	exporter := func(url string) (page, error) {
		once, _ := pages.LoadOrStore(url, sync.OnceValues(func() (page, error) {
			return fetch(ctx, c.exporters, "the pool's dcgm-exporter", url, []string{dcgmUtilisation})
		}))
		return once.(func() (page, error))()
	}
	sources := make([]source, len(q.Replicas))
	for i, r := range q.Replicas {
		sources[i] = source{
			exporter: exporter, exporterURL: r.Pool.DCGMExporterURL,
			page: sync.OnceValues(func() (page, error) {
				return fetch(ctx, c.replicas, "the server's "+r.MetricsRoute, "http://"+r.Address+r.MetricsRoute, names)
			}),
			sample: sync.OnceValues(func() (pool.Sample, error) {
				sample, err := c.pool.Sample(ctx, r.ID)
				if err != nil {
					return sample, errors.New("the pool cannot measure a replica") // its own error may name which
				}
				return sample, nil
			}),
		}
	}
	return sources
}

// readReplicas reads all at once, so that a replica that hangs costs only its own value.
func readReplicas(sources []source, metric ebb.Metric) scaling.Reading {
	results := make([]result, len(sources))
	var wg sync.WaitGroup
	for i, s := range sources {
		wg.Go(func() { results[i] = s.read(metric) })
	}
	wg.Wait()
	return gather(results...)
}

func (s source) read(metric ebb.Metric) result {
	switch metric.Name {
	case ebb.MetricCPU:
		sample, err := s.sample()
		return result{value: sample.CPU, cores: sample.Cores, err: err}
	case ebb.MetricGPUDuty:
		sample, err := s.sample()
		if sample.Exporter != nil {
			return measured(s.dcgm())
		} else if sample.GPUProblem != "" {
			err = errors.New(sample.GPUProblem)
		}
		return measured(sample.GPUDuty, err)
	case ebb.MetricDCGM:
		return measured(s.dcgm())
	}
	return measured(s.gauge(metric))
}

// Package signals reads the metrics that deployments scale on.
package signals

import (
	"context"
	"math"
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

// Collector reads signals. It is safe for concurrent use.
type Collector struct {
	pool pool.Pool
}

// NewCollector returns a Collector for the replicas of p.
func NewCollector(p pool.Pool) *Collector { return &Collector{pool: p} }

// Collect returns one reading for each metric. What cannot be read before ctx ends is unknown, never zero.
func (c *Collector) Collect(ctx context.Context, q Query) []scaling.Reading {
	samples := make([]pool.Sample, len(q.Replicas))
	errs := make([]error, len(q.Replicas))
	var wg sync.WaitGroup
	for i, r := range q.Replicas {
		wg.Go(func() { samples[i], errs[i] = c.pool.Sample(ctx, r.ID) })
	}
	wg.Wait()

	readings := make([]scaling.Reading, len(q.Metrics))
	for i, metric := range q.Metrics {
		reading := &readings[i]
		reading.Metric = metric
		switch metric.Name {
		case ebb.MetricRequests:
			// Whole requests, so that a tick that comes a moment early does not turn 300 a minute into 300.01.
			reading.Values = []float64{math.Round(float64(q.Arrivals) / q.Interval.Minutes())}
		case ebb.MetricCPU:
			for j, sample := range samples {
				if errs[j] != nil {
					reading.Problem = errs[j].Error()
					continue
				}
				reading.Values, reading.Cores = append(reading.Values, sample.CPU), sample.Cores
			}
		default:
			reading.Problem = "this controller cannot read it"
		}
	}
	return readings
}

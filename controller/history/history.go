// Package history remembers a deployment's recent past, in a bounded amount of memory.
//
// It is handed the time and the gateways' counters at each tick. Percentiles cannot be averaged, so each of its two
// resolutions works its own out from the counters.
package history

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// At the default tick these make an hour in steps of 15 s, a day in steps of 5 minutes, and a minute for "now".
const (
	fineSteps   = 240
	coarseSteps = 288
	coarseTicks = 20
	loadTicks   = 4
	trendTicks  = 24
)

// Tick is what a deployment is like at one tick.
type Tick struct {
	Time          time.Time
	Ready, Target int
	Demand        gateway.Demand
}

// mark is a reading of the counters. Its time is monotonic, so that a step of the wall clock bends no rate.
type mark struct {
	time   time.Time
	demand *gateway.Demand // shared between marks while no request comes
}

// Recorder keeps one deployment's history. It is safe for concurrent use.
type Recorder struct {
	tick time.Duration

	mu           sync.Mutex
	marks        [loadTicks]mark // of the latest ticks, oldest first
	fine, coarse series
}

// New returns a Recorder that counts from start on.
func New(tick time.Duration, start gateway.Demand) *Recorder {
	first := mark{time.Now(), &start}
	r := &Recorder{
		tick:   tick,
		fine:   series{step: tick, ticks: 1, limit: fineSteps, from: first},
		coarse: series{step: coarseTicks * tick, ticks: coarseTicks, limit: coarseSteps, from: first},
	}
	for i := range r.marks {
		r.marks[i] = first
	}
	return r
}

// Record adds a tick.
func (r *Recorder) Record(t Tick) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := mark{time.Now(), r.marks[loadTicks-1].demand}
	if t.Demand.Arrivals != now.demand.Arrivals || t.Demand.Replies != now.demand.Replies {
		now.demand = new(t.Demand)
	}
	copy(r.marks[:], r.marks[1:])
	r.marks[loadTicks-1] = now
	r.fine.record(t, now)
	r.coarse.record(t, now)
}

// Observe adds the signals of the latest tick, which take a moment to read.
func (r *Recorder) Observe(signals []ebb.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fine.observe(signals)
	r.coarse.observe(signals)
}

// History returns the steps that cover span, at the finer resolution if that reaches far enough.
func (r *Recorder) History(span time.Duration) ebb.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.fine
	if span > fineSteps*r.tick && s.dropped {
		s = &r.coarse
	}
	return ebb.History{Step: ebb.Duration(s.step), Points: s.latest(int((span-1)/s.step) + 1)}
}

// Load returns the requests from a few ticks ago until now, when the counters are as given.
func (r *Recorder) Load(now gateway.Demand) ebb.Load {
	r.mu.Lock()
	from := r.marks[0]
	r.mu.Unlock()
	load := between(from, mark{time.Now(), &now}, r.tick)
	load.Open, load.Queued, load.Unknown = now.Open, now.Queued, now.Unknown
	return load
}

// Trend returns the request rate at the latest ticks, or nil if no request came.
func (r *Recorder) Trend() (rates []float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.fine.latest(trendTicks) {
		rates = append(rates, p.Requests)
	}
	if !slices.ContainsFunc(rates, func(rate float64) bool { return rate > 0 }) {
		return nil
	}
	return rates
}

// Signals returns those of the latest tick, or of the one before while they are still being read.
func (r *Recorder) Signals() (signals []ebb.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.fine.latest(2) {
		if len(p.Signals) > 0 {
			signals = p.Signals
		}
	}
	return signals
}

// between returns the rates and times from one mark to another. Over less than a tick a rate would be noise.
func between(from, to mark, tick time.Duration) ebb.Load {
	d, seconds := to.demand.Since(*from.demand), max(to.time.Sub(from.time), tick).Seconds()
	load := ebb.Load{
		Requests: round(float64(d.Arrivals) / seconds),
		Errors:   round(float64(d.Replies.Failed) / seconds),
		Refusals: round(float64(d.Replies.Refused) / seconds),
	}
	if d.Served > 0 {
		load.Latency, load.Wait = percentiles(&d.Replies.Latency), percentiles(&d.Replies.Wait)
		load.Service = round(d.ServiceSeconds / float64(d.Served))
	}
	return load
}

func percentiles(h *gateway.Histogram) ebb.Percentiles {
	at := func(share float64) float64 { return round(h.Quantile(share).Seconds()) }
	return ebb.Percentiles{P50: at(0.5), P95: at(0.95), P99: at(0.99)}
}

// round keeps five decimals, which halves the size of a reply.
func round(v float64) float64 { return math.Round(v*1e5) / 1e5 }

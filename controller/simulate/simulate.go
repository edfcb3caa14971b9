// Package simulate replays a trace of requests against a model of a fleet, which the live loop's own Scaler sizes.
package simulate

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// warmUse is the share of its slots that the fleet has in use, at most, on average over the warm-up.
	warmUse = ebb.DefaultUtilisation / 100.0
	// overtime is how many seconds past its end a replay goes on for requests that still wait. The rest count as refused.
	overtime = 3600
)

// Config is what a trace is replayed under.
type Config struct {
	Name      string
	Scaling   ebb.Scaling
	Slots     int           // requests that one replica serves at once
	ColdStart time.Duration // from launch until ready
	MaxWait   time.Duration // a longer wait counts as a miss in the result
	// Warmup is not scored. It begins with a ready fleet that fits its load, and keeps at least that.
	Warmup       time.Duration
	Tick, Window time.Duration // of Vertex AI's rule
	// Progress, if it is set, is told now and then what share of the trace has been replayed.
	Progress func(done float64)
}

// Run replays a trace. The same trace and Config always give the same Result.
func Run(ctx context.Context, trace Trace, cfg Config) (Result, error) {
	if cfg.Warmup.Seconds() > trace.LastArrival() {
		return Result{}, errors.New("no request arrives after the warm-up, so there is nothing to score")
	}
	r, err := newReplay(trace, cfg)
	if err != nil {
		return Result{}, err
	}
	end := math.Ceil(trace.Seconds)
	for now := 1.0; now <= end || (now <= end+overtime && r.fleet.unstarted() > 0); now++ {
		r.fleet.advance(now)
		r.score.bill(now, r.fleet.size())
		r.scale(now)
		if int(now)%1024 != 0 {
			continue
		}
		if ctx.Err() != nil {
			return Result{}, context.Cause(ctx)
		}
		if cfg.Progress != nil {
			cfg.Progress(min(now/end, 1))
		}
	}
	r.fleet.refuse(math.Inf(1))
	return r.score.result(), nil
}

// replay plays the reconciler's part between the fleet and the Scaler.
type replay struct {
	Config
	origin time.Time
	warm   int // the least target during the warm-up
	fleet  *fleet
	score  *score
	scaler *scaling.Scaler
	meter  *meter // nil under the demand policy
}

func newReplay(trace Trace, cfg Config) (r *replay, err error) {
	cfg.Scaling = ebb.Settings{Scaling: cfg.Scaling, MaxConcurrency: cfg.Slots}.ScalingWithinSlots()
	r = &replay{Config: cfg, origin: trace.Start}
	if d := cfg.Scaling.Demand; d != nil {
		r.Slots = d.Concurrency
	} else if r.meter, err = newMeter(cfg); err != nil {
		return nil, err
	}

	var work float64
	for _, request := range trace.Requests {
		if request.Time >= cfg.Warmup.Seconds() {
			break
		}
		work += request.Service
	}
	if work > 0 {
		r.warm = int(min(math.Ceil(work/cfg.Warmup.Seconds()/float64(r.Slots)/warmUse), float64(cfg.Scaling.Max())))
	}
	r.score = newScore(trace, r.Config)
	r.fleet = newFleet(trace.Requests, r.Config, r.score)

	r.scaler = scaling.New(r.origin, cfg.Window, scaling.Memory{}, cfg.Scaling)
	r.scaler.SetStartTime(max(cfg.ColdStart, 1)) // zero would mean unknown
	r.scaler.Started(r.origin)
	target, _ := r.scaler.Target(r.origin, cfg.Scaling, scaling.Traffic{})
	r.fleet.resize(max(target, r.warm), 0)
	return r, nil
}

// scale does what the live loop does at the end of a second.
func (r *replay) scale(second float64) {
	at := func(seconds float64) time.Time { return r.origin.Add(time.Duration(seconds * float64(time.Second))) }
	now, traffic, asleep := at(second), r.fleet.traffic(), r.scaler.Memory().Target == 0
	if traffic.LastSeen = at(r.fleet.lastSeen); r.fleet.waking() {
		traffic.LastSeen = now
	}
	if r.meter != nil {
		if readings := r.meter.read(second, r.fleet); readings != nil && !asleep {
			r.scaler.Observe(now, readings)
		}
	} else if !asleep {
		r.scaler.Sample(now, r.Scaling, traffic, r.fleet.ready)
	}

	target, limit := r.scaler.Target(now, r.Scaling, traffic)
	if second < r.Warmup.Seconds() {
		target = max(target, r.warm)
	} else {
		r.score.scaled(len(r.fleet.active), target, limit)
	}
	r.fleet.resize(target, second+r.ColdStart.Seconds())
}

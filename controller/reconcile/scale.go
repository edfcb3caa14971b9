package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// sampling is the state between ticks.
type sampling struct {
	busy    bool                     // a tick's readings are being collected
	counts  [scaling.RateTicks]tally // at each of the previous ticks, oldest first
	seconds <-chan time.Time         // nil unless the demand policy is being fed
}

type tally struct {
	time     time.Time
	arrivals uint64
}

// sample starts collecting one tick's readings.
func (a *actor) sample() {
	if a.scaler == nil || a.sampling.busy {
		return
	}
	now, arrivals := time.Now(), a.cfg.Gateway.Demand(a.name).Arrivals
	s := &a.sampling
	if now.Sub(s.counts[scaling.RateTicks-1].time) < a.cfg.Tick/4 {
		return // the last tick was late, and readings over the moment since would be noise
	}
	query := signals.Query{Arrivals: arrivals - s.counts[0].arrivals, Interval: max(now.Sub(s.counts[0].time), scaling.RateTicks*a.cfg.Tick)}
	if s.counts[0].time.IsZero() {
		query.Interval = scaling.RateTicks * a.cfg.Tick
	}
	copy(s.counts[:], s.counts[1:])
	s.counts[scaling.RateTicks-1] = tally{now, arrivals}

	machine := a.deployment.Machine()
	query.Metrics = a.scaling().MetricsOn(machine)
	scaled := len(query.Metrics)
	named := func(name string) func(ebb.Metric) bool { return func(m ebb.Metric) bool { return m.Name == name } }
	// Only a backlog can wake a deployment that sleeps, so no other signal is worth reading then.
	if a.deployment.Ended() || (a.scaler.Memory().Target == 0 && !slices.ContainsFunc(query.Metrics, named(ebb.MetricBacklog))) {
		a.parent.metrics.setSignals(a.name, nil, 0)
		return
	}
	// Operators see CPU and accelerator use whatever the deployment scales on.
	for _, m := range (ebb.Scaling{}).MetricsOn(machine) {
		if !slices.ContainsFunc(query.Metrics, named(m.Name)) {
			query.Metrics = append(query.Metrics, m)
		}
	}
	var pools []string
	for _, r := range a.replicas {
		// One that has only just become ready has had no time to show its load.
		if r.ready() && now.Sub(r.status.ReadyTime) >= a.cfg.Tick/10 {
			query.Replicas = append(query.Replicas, signals.Replica{ID: r.ID, Address: r.status.Address, MetricsRoute: r.routes.Metrics})
			pools = append(pools, r.Pool)
		}
	}

	a.sampling.busy = true
	a.tasks.Go(func() {
		readings := a.collect(query, pools)
		a.parent.metrics.readings.Observe(time.Since(now).Seconds())
		a.post(func() {
			a.sampling.busy = false
			a.scaler.Observe(a.cfg.Now(), readings[:scaled])
			a.history.Observe(signalsOf(readings, scaled))
			a.parent.metrics.setSignals(a.name, readings, scaled)
		})
	})
}

func (a *actor) collect(query signals.Query, pools []string) []scaling.Reading {
	ctx, cancel := context.WithTimeout(a.ctx, max(a.cfg.Tick/2, time.Second))
	defer cancel()
	if slices.ContainsFunc(query.Metrics, func(m ebb.Metric) bool { return m.Name == ebb.MetricDCGM }) {
		// A pool that cannot be read has no exporter, and the reading then says so.
		_ = a.cfg.Store.Read(ctx, func(tx *store.Tx) error {
			for i, id := range pools {
				query.Replicas[i].Pool, _ = tx.Pool(id)
			}
			return nil
		})
	}
	return a.cfg.Collect(ctx, query)
}

// seconds returns the demand policy's clock. It stands still for a deployment that sleeps or scales by Vertex AI's rule.
func (a *actor) seconds() <-chan time.Time {
	s := &a.sampling
	switch {
	case a.scaler == nil || a.scaling().Demand == nil || a.scaler.Memory().Target == 0 || a.deployment.Ended():
		s.seconds = nil
	case s.seconds == nil:
		s.seconds = time.Tick(scaling.SamplePeriod)
	}
	return s.seconds
}

// measure feeds the demand policy, and reports whether the target moved. Most seconds it does not, and they cost no step.
func (a *actor) measure() bool {
	now, before := a.cfg.Now(), a.scaler.Memory().Target
	a.scaler.Sample(now, a.scaling(), a.traffic(now), a.count((*replica).ready))
	a.decide(now)
	return a.scaler.Memory().Target != before
}

// scaling returns the settings to scale by.
func (a *actor) scaling() ebb.Scaling {
	if a.unproven() {
		return a.deployment.ScalingWithinSlots()
	}
	return a.deployment.Wanted().ScalingWithinSlots()
}

// decide returns how many replicas there should be.
func (a *actor) decide(now time.Time) int {
	if a.deployment.Ended() {
		return 0
	}
	a.scaler.SetStartTime(a.lastStart.Total())
	decision := a.scaler.Decide(now, a.scaling(), a.traffic(now))
	a.standing = decision
	if decision.From != decision.To {
		a.record(decision)
	}
	if a.deployment.Proving() && !a.unproven() {
		return max(decision.To, 1)
	}
	return decision.To
}

func (a *actor) traffic(now time.Time) scaling.Traffic {
	demand := a.cfg.Gateway.Demand(a.name)
	traffic := scaling.Traffic{
		Arrivals: demand.Arrivals, Served: demand.Served, ServiceSeconds: demand.ServiceSeconds, Misses: demand.Misses,
		Open: demand.Open, Queued: demand.Queued, LastSeen: now.Add(-demand.Idle), Unknown: demand.Unknown,
	}
	// A wake that is going well is not idleness, or a model that loads for longer than its idle period would never serve.
	if a.count((*replica).starting) > 0 && a.count((*replica).ready) == 0 && !a.obstacles.failing && !a.obstacles.refused() {
		traffic.LastSeen = now
	}
	return traffic
}

func (a *actor) record(d ebb.Decision) {
	a.log.Info("scaling", "from", d.From, "to", d.To, "reason", d.Reason)
	a.decisions = append(a.decisions[max(len(a.decisions)-store.KeptDecisions, 0):], d)
}

// recordLimit explains why the deployment cannot reach its target.
func (a *actor) recordLimit(limit ebb.Limit, reason string) {
	target := a.scaler.Memory().Target
	a.record(ebb.Decision{Time: a.cfg.Now(), From: target, To: target, Limit: limit, Reason: reason, Notes: a.scaler.Notes()})
}

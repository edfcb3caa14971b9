package reconcile

import (
	"cmp"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/history"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// glimpse is what an actor shows of itself after each step. A reader never waits for the actor, which may be
// stuck on the very fault that is being looked into.
type glimpse struct {
	decision                ebb.Decision
	replicas                []replicaGlimpse
	sleepTime, undeployTime time.Time
}

type replicaGlimpse struct {
	id, pool string
	model    ebb.Name
	stage    ebb.Stage
	created  time.Time
	status   pool.Status
}

func (a *actor) show() {
	if a.scaler == nil {
		return
	}
	g := &glimpse{replicas: make([]replicaGlimpse, len(a.replicas))}
	if !a.deployment.Ended() {
		g.decision, g.sleepTime, g.undeployTime = a.standing, a.scaler.SleepTime(a.scaling()), a.undeployTime()
	}
	for i, r := range a.replicas {
		g.replicas[i] = replicaGlimpse{r.ID, r.Pool, r.Version.Name, r.Stage, r.CreateTime, r.status}
	}
	a.shown.Store(g)
}

// remember adds this tick to the history.
func (a *actor) remember() {
	t := history.Tick{Time: a.cfg.Now(), Ready: a.count((*replica).ready), Demand: a.cfg.Gateway.Demand(a.name)}
	if a.scaler != nil && !a.deployment.Ended() {
		t.Target = a.scaler.Memory().Target
	}
	a.history.Record(t)
	// The demand policy reads no metric. What it goes by is the slots that it asks for.
	if a.scaling().Demand != nil && t.Target > 0 {
		for _, input := range a.standing.Inputs {
			a.history.Observe([]ebb.Signal{{Metric: input.Metric, Value: input.Value, Target: input.Target, Total: true}})
		}
	}
}

// signalsOf returns the readings that have a value. The first scaled of them are the ones with a target.
func signalsOf(readings []scaling.Reading, scaled int) (signals []ebb.Signal) {
	for i, r := range readings {
		if len(r.Values) == 0 {
			continue
		}
		kind := r.Metric.Kind()
		s := ebb.Signal{Metric: r.Metric.Name, Value: r.Mean(), Percent: kind.Percent, Total: kind.Total}
		if i < scaled {
			s.Target = r.Metric.Target
		}
		signals = append(signals, s)
	}
	return signals
}

func (r *Reconciler) running(name ebb.Name) *actor {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.actors[name]
}

// History returns the latest span of a deployment's past.
func (r *Reconciler) History(name ebb.Name, span time.Duration) ebb.History {
	if a := r.running(name); a != nil {
		return a.history.History(span)
	}
	return ebb.History{Step: ebb.Duration(r.cfg.Tick), Points: []ebb.Point{}}
}

// Summarise adds a deployment's present load to what its record says.
func (r *Reconciler) Summarise(d ebb.Deployment) ebb.DeploymentSummary {
	summary := d.Summary()
	if a := r.running(d.Name); a != nil {
		summary.Load, summary.Trend = a.history.Load(r.cfg.Gateway.Demand(d.Name)), a.history.Trend()
	}
	return summary
}

// Live adds all that the reconciler knows to what a deployment's record says.
func (r *Reconciler) Live(d ebb.Deployment) ebb.LiveDeployment {
	live := ebb.LiveDeployment{DeploymentSummary: r.Summarise(d), Time: r.cfg.Now().UTC(), Machine: d.Machine(), Replicas: []ebb.LiveReplica{}}
	if a := r.running(d.Name); a != nil {
		g := cmp.Or(a.shown.Load(), new(glimpse))
		live.Decision, live.SleepTime, live.UndeployTime, live.Signals = g.decision, g.sleepTime, g.undeployTime, a.history.Signals()
		for _, shown := range g.replicas {
			replica := shown.at(live.Time)
			replica.InFlight = r.cfg.Gateway.InFlight(d.Name, shown.id)
			live.Replicas = append(live.Replicas, replica)
		}
	}
	live.Diagnosis = live.Diagnose(d)
	return live
}

func (g replicaGlimpse) at(now time.Time) ebb.LiveReplica {
	s := g.status
	live := ebb.LiveReplica{ID: g.id, Pool: g.pool, Model: g.model, Phase: ebb.Phase(s.Phase), Message: cmp.Or(s.Message, s.Leaving), CreateTime: g.created}
	switch {
	case g.stage == ebb.Stopped:
		live.Phase = ebb.PhaseStopped
	case g.stage == ebb.Stopping || s.Phase == pool.Exited:
		live.Phase = ebb.PhaseStopping
	case s.Phase != pool.Starting:
	case s.HostTime.IsZero():
		live.Awaits, s.HostTime = ebb.WaitHost, now
	case s.ImageTime.IsZero():
		live.Awaits, s.ImageTime = ebb.WaitImage, now
	default:
		live.Awaits, s.ReadyTime = ebb.WaitLoad, now
	}
	live.Start = startTimes(g.created, s)
	return live
}

// startTimes splits a replica's start. A wait that has not ended counts as nothing.
func startTimes(created time.Time, s pool.Status) ebb.StartTimes {
	return ebb.StartTimes{Host: between(created, s.HostTime), Image: between(s.HostTime, s.ImageTime), Load: between(s.ImageTime, s.ReadyTime)}
}

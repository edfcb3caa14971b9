package reconcile

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/history"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// actor reconciles one deployment. Only its own goroutine touches the fields from deployment on.
type actor struct {
	name   ebb.Name
	parent *Reconciler
	cfg    *Config
	log    *slog.Logger

	ctx   context.Context // ends when the actor does
	tasks sync.WaitGroup

	events     chan func()   // results of tasks, to be run on the actor's goroutine
	changed    chan struct{} // the record was written by a command
	placeFreed chan struct{}
	quotaFreed chan struct{}
	started    chan struct{} // closed after the first step
	unrouted   bool          // that step could not read the record; set before started is closed

	history *history.Recorder
	shown   atomic.Pointer[glimpse]

	deployment ebb.Deployment
	stale      bool // deployment must be read again
	gone       bool // its record is deleted
	replicas   []*replica
	scaler     *scaling.Scaler // nil until the first load
	decisions  []ebb.Decision  // not stored yet
	standing   ebb.Decision    // the latest, whether or not it changed anything
	obstacles  obstacles
	sampling   sampling
	progress   progress
	homing     errand // moves a replica back to an earlier pool
	fallback   errand // meets demand with the version in force while a new one is unproven
	eviction   eviction
	lastStart  ebb.StartTimes
	// holding is set from when a rollout stops a replica to make room until the deployment serves again.
	holding bool
}

func newActor(r *Reconciler, name ebb.Name) *actor {
	return &actor{
		name: name, parent: r, cfg: &r.cfg, log: r.cfg.Log.With("deployment", name), stale: true,
		events: make(chan func(), 16), started: make(chan struct{}),
		changed: make(chan struct{}, 1), placeFreed: make(chan struct{}, 1), quotaFreed: make(chan struct{}, 1),
		history: history.New(r.cfg.Tick, r.cfg.Gateway.Demand(name)),
	}
}

func (a *actor) run() {
	ctx, cancel := context.WithCancel(a.parent.ctx)
	a.ctx = ctx
	defer func() {
		cancel()
		a.tasks.Wait()
		if a.gone {
			a.cfg.Gateway.RemoveDeployment(a.name)
			a.parent.metrics.forget(a.name)
		}
	}()

	wakes, tick := a.cfg.Gateway.Wakes(a.name), time.Tick(a.cfg.Tick)
	alarm := time.NewTimer(a.attempt())
	defer alarm.Stop()
	a.unrouted = a.scaler == nil && !a.gone
	close(a.started)
	for !a.gone {
		select {
		case <-ctx.Done():
			return
		case event := <-a.events:
			event()
			for range len(a.events) { // a hundred replicas that become ready together need only one step
				(<-a.events)()
			}
		case <-a.changed:
			a.stale = true
		case <-a.placeFreed:
			a.obstacles.retryQuota()
			a.obstacles.retryPools()
			a.homing.until, a.fallback.until = time.Time{}, time.Time{}
		case <-a.quotaFreed:
			a.obstacles.retryQuota()
		case <-tick:
			a.remember()
			a.sample()
		case <-a.seconds():
			if !a.measure() {
				continue
			}
		case <-wakes:
		case <-alarm.C:
		}
		alarm.Reset(a.attempt())
	}
}

// attempt takes a step, and returns how long to wait for the next if no event comes first.
func (a *actor) attempt() time.Duration {
	defer a.show()
	now, began := a.cfg.Now(), time.Now()
	err := a.step(now)
	if a.parent.metrics.stepped(began, err); err != nil {
		if a.ctx.Err() == nil {
			a.log.Error("cannot reconcile", "error", err)
		}
		a.stale = true
		return retryPeriod
	}
	if a.gone {
		return 0
	}
	return a.nextAlarm(now).Sub(a.cfg.Now())
}

// step moves the deployment toward what is wanted. It can be repeated at any time, and after a failure at any point.
func (a *actor) step(now time.Time) error {
	if a.stale {
		if err := a.load(now); err != nil || a.gone {
			return err
		}
	}
	// What died must leave the route table even while the store cannot be written.
	a.publish()
	if err := a.expire(now); err != nil {
		return err
	}
	for again := true; again; {
		a.track(now)
		err := a.converge(now, a.decide(now))
		if err == nil {
			again, err = a.conclude(now)
		}
		if err != nil {
			return err
		}
	}
	return a.report(now)
}

func (a *actor) load(now time.Time) error {
	var d ebb.Deployment
	var records []ebb.Replica
	err := a.cfg.Store.Read(a.ctx, func(tx *store.Tx) (err error) {
		if d, err = store.Deployments.Get(tx, a.name); err == nil && a.scaler == nil {
			records, err = store.Replicas.List(tx, a.name+"/")
		}
		return err
	})
	if a.gone = ebb.CodeOf(err) == ebb.NotFound; a.gone {
		return nil
	} else if err != nil {
		return err
	}
	if err := a.accept(d); err != nil {
		return err
	}
	if a.scaler == nil {
		status := d.Status
		a.scaler = scaling.New(now, a.cfg.Window,
			scaling.Memory{Target: status.TargetReplicaCount, WakeTime: status.WakeTime, ZeroSince: status.ZeroSince}, d.Wanted().Scaling)
		a.lastStart, a.obstacles.lastFailure = status.LastStart, status.LastFailure
		a.adopt(records)
	}
	a.stale = false
	return nil
}

// accept takes a newly read record as the truth.
func (a *actor) accept(d ebb.Deployment) error {
	// The split moves on before the replicas hear of it, so that a request always has somewhere to go.
	if d.State != a.deployment.State {
		if err := a.parent.SyncEndpoint(a.ctx, a.name.Parent()); err != nil {
			return err
		}
	}
	// What stood in the way of one version or pool says nothing about another.
	if d.Wanted().Model != a.deployment.Wanted().Model || (d.Change != nil && operationOf(d) != operationOf(a.deployment)) {
		a.obstacles = obstacles{lastFailure: a.obstacles.lastFailure}
	}
	if operationOf(d) != operationOf(a.deployment) {
		a.progress = progress{tellBy: a.cfg.Now().Add(undoPatience)}
	}
	a.deployment = d
	return nil
}

func operationOf(d ebb.Deployment) ebb.Name {
	if d.Change == nil {
		return ""
	}
	return d.Change.Operation
}

// nextAlarm returns the next time at which a step could do something new.
func (a *actor) nextAlarm(now time.Time) time.Time {
	d := a.deployment
	times := append(a.obstacles.retryTimes(), d.DrainTime(), a.undeployTime(), a.scaler.SleepTime(a.scaling()),
		a.homing.until, a.fallback.until, a.eviction.retry, a.progress.tellBy)
	if d.Change != nil {
		times = append(times, a.deadline())
	}
	for _, r := range a.replicas {
		times = append(times, r.status.LeaveBy)
		if r.starting() {
			times = append(times, r.CreateTime.Add(d.StartTimeout.Std()))
		}
	}
	next := now.Add(time.Hour)
	for _, t := range times {
		if t.After(now) && t.Before(next) {
			next = t
		}
	}
	return next
}

// post has the actor's goroutine run fn, and then take a step.
func (a *actor) post(fn func()) {
	select {
	case a.events <- fn:
	case <-a.ctx.Done():
	}
}

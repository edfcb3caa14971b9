package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	failureLogLines = 20
	maxLogLine      = 500 // characters
)

// replica is an actor's view of one replica.
type replica struct {
	ebb.Replica
	routes ebb.Routes
	status pool.Status

	launching  bool          // its pool has not answered yet
	placed     bool          // it holds a place in its pool
	dismissing bool          // a task is stopping or releasing it
	logging    *bool         // what its pool was last told; nil if unknown
	errand     *errand       // what it was launched for, until it is ready; nil for most
	placeLost  bool          // its pool would not hand its place to another, so only its quota is of use
	stuck      error         // why its pool could not stop it
	evictAfter time.Duration // its pool's EvictIdleAfter
	recorded   bool          // its StartTime and PodAddress are in the store
}

func newReplica(record ebb.Replica) *replica {
	return &replica{
		Replica: record, routes: record.Version.Container.Routes(record.Deployment),
		status: pool.Status{Phase: pool.Starting}, recorded: !record.StartTime.IsZero(),
	}
}

func (r *replica) active() bool   { return r.Stage == ebb.Active }
func (r *replica) ready() bool    { return r.active() && r.status.Phase == pool.Ready }
func (r *replica) starting() bool { return r.active() && r.status.Phase == pool.Starting }

// parked reports whether it has stopped but still holds a place that another replica could take over.
func (r *replica) parked() bool { return r.Stage == ebb.Stopped && r.placed && !r.dismissing }

func (r *replica) setStatus(status pool.Status) {
	if status.Phase == pool.Exited {
		status.Leaving = cmp.Or(status.Leaving, r.status.Leaving)
	}
	r.status = status
	if r.StartTime.IsZero() {
		r.StartTime = status.HostTime
	}
	address := ""
	if r.Cluster != nil && status.Phase == pool.Ready {
		address = status.Address
	}
	if r.PodAddress != address {
		r.PodAddress, r.recorded = address, false
	}
}

func (a *actor) count(test func(*replica) bool) (n int) {
	for _, r := range a.replicas {
		if test(r) {
			n++
		}
	}
	return n
}

// adopt takes over the replicas of an earlier controller, as they are now.
func (a *actor) adopt(records []ebb.Replica) {
	for _, record := range records {
		r := newReplica(record)
		r.setStatus(pool.Current(a.cfg.Pool.Watch(a.ctx, r.ID)))
		r.placed = !r.status.HostTime.IsZero()
		a.replicas = append(a.replicas, r)
		switch {
		case r.active() && r.status.Phase == pool.Exited:
			r.Stage = ebb.Stopping // with no back-off: it may well have been stopped along with the controller
		case r.active():
			a.tasks.Go(func() { a.watch(r, record.ID) })
		}
	}
	slices.SortFunc(a.replicas, func(x, y *replica) int { return x.CreateTime.Compare(y.CreateTime) })
	a.holding = a.rolling()
}

// watch follows a replica until it exits. It runs as a task, so it only passes r on.
func (a *actor) watch(r *replica, id string) {
	for status := range a.cfg.Pool.Watch(a.ctx, id) {
		var log []string
		if status.Phase == pool.Exited {
			log = a.lastLines(id)
		}
		a.post(func() { a.observe(r, status, log) })
	}
}

func (a *actor) observe(r *replica, status pool.Status, log []string) {
	before := r.status.Phase
	if r.status.HostTime.IsZero() && !status.HostTime.IsZero() && r.Replaces == "" {
		a.obstacles.accepted(r.Pool, r.CreateTime)
	}
	r.setStatus(status)
	if !r.active() || status.Phase == before {
		return
	}
	switch status.Phase {
	case pool.Ready:
		if before == pool.Starting {
			a.lastStart = startTimes(r.CreateTime, status)
			if a.current(r) {
				a.obstacles.failedStarts = 0
			}
			if r.errand != nil {
				*r.errand, r.errand = errand{}, nil
			}
		}
		a.log.Info("replica is ready", "replica", r.ID)
	case pool.Unhealthy:
		a.log.Warn("replica is unhealthy", "replica", r.ID, "cause", status.Message)
	case pool.Exited:
		if status.Refused {
			a.giveUp(r, status.Message)
		} else {
			a.failed(r, status.Message, log)
		}
	case pool.Starting:
	}
}

func between(from, to time.Time) ebb.Duration {
	return ebb.Duration(max(to.Sub(from), 0).Round(time.Millisecond))
}

// giveUp retires a replica that never got a host.
func (a *actor) giveUp(r *replica, cause string) {
	if a.current(r) || r.errand != nil {
		a.refused(r, &pool.Refusal{Reason: cause, Never: r.status.Hopeless})
	}
	r.Stage, r.placed = ebb.Stopping, false
}

// failed retires a replica that ended or hung by itself, and backs off.
func (a *actor) failed(r *replica, cause string, log []string) {
	r.Stage = ebb.Stopping
	if r.errand != nil {
		r.errand.missed(a.cfg.Now())
	}
	what := "a replica crashed"
	if r.status.ReadyTime.IsZero() {
		what = "a replica failed to start"
	}
	a.log.Warn(what, "replica", r.ID, "cause", cause)
	a.parent.metrics.replicaFailed(a.name)
	failure := &ebb.Failure{Time: a.cfg.Now().UTC(), Message: what + ": " + cause, Log: log}
	if a.outdated(r) {
		if !a.obstacles.failing { // it says nothing about the version that is wanted
			a.obstacles.lastFailure = failure
		}
		return
	}
	a.obstacles.fail(failure, r)
}

// failOverdue gives up on replicas that have been starting for too long.
func (a *actor) failOverdue(now time.Time) {
	timeout := a.deployment.StartTimeout
	for _, r := range a.replicas {
		// A running change has its own deadline, and says more when it passes.
		if !r.starting() || a.deployment.Change != nil || now.Sub(r.CreateTime) < timeout.Std() {
			continue
		}
		if r.status.HostTime.IsZero() && !r.launching {
			a.giveUp(r, fmt.Sprintf("it had no host after %s: %s", timeout, r.status.Message))
		} else {
			a.failed(r, fmt.Sprintf("it was not ready after %s: %s", timeout, r.status.Message), a.lastLines(r.ID))
		}
	}
}

func (a *actor) lastLines(id string) []string {
	tail, err := a.cfg.Pool.Logs(a.ctx, id, failureLogLines)
	if err != nil && a.ctx.Err() == nil {
		a.log.Warn("cannot read a replica's log", "replica", id, "error", err)
	}
	var lines []string
	for _, line := range tail {
		lines = append(lines, fmt.Sprintf("%.*s", maxLogLine, line.Text))
	}
	return lines
}

// tend brings a running replica's record and logging up to date.
func (a *actor) tend(r *replica) error {
	if !r.active() || r.launching {
		return nil
	}
	if on := !a.deployment.Wanted().DisableContainerLogging; r.logging == nil || *r.logging != on {
		if err := a.cfg.Pool.SetLogging(a.ctx, r.ID, on); err != nil {
			return err
		}
		r.logging = &on
	}
	if r.recorded || r.StartTime.IsZero() {
		return nil
	}
	err := a.cfg.Store.Write(a.ctx, func(tx *store.Tx) error { return store.Replicas.Put(tx, r.Name(), r.Replica) })
	r.recorded = err == nil
	return err
}

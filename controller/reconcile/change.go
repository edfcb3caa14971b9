package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// rolloutAttempts is how often a new version may fail to start before it is rolled back. Waiting for the deadline,
// as a first deploy does, could keep requests held for half an hour.
const rolloutAttempts = 3

// undoPatience is how long the news of a failed update waits for it to be undone. A rollback can take much longer.
const undoPatience = 30 * time.Second

// progress is how far the running change has come.
type progress struct {
	ready  int       // the most replicas that have been ready as it wants them
	time   time.Time // when that was reached
	tellBy time.Time // when a failure is told, undone or not
}

func (a *actor) readyAsWanted() int {
	return a.count(func(r *replica) bool { return !a.superseded(r) && r.ready() })
}

func (a *actor) track(now time.Time) {
	if ready := a.readyAsWanted(); ready > a.progress.ready {
		a.progress.ready, a.progress.time = ready, now
	}
}

// unproven reports whether a rollout has yet to see its version start. Until then the settings in force keep serving.
func (a *actor) unproven() bool {
	return a.deployment.State == ebb.Deployed && a.deployment.Proving() && a.progress.ready == 0
}

// deadline returns when the running change fails. Replicas are replaced in turn, so a rollout that was given no
// timeout has the default one for each.
func (a *actor) deadline() time.Time {
	change := a.deployment.Change
	if renewed := a.progress.time.Add(ebb.DefaultDeadline); change.Renewable && renewed.After(change.Deadline) {
		return renewed
	}
	return change.Deadline
}

// conclude ends the running change if it has succeeded or failed, and reports whether it did.
func (a *actor) conclude(now time.Time) (bool, error) {
	d := a.deployment
	if d.Change == nil {
		return false, nil
	}
	ready := a.readyAsWanted()
	if ready >= d.Needed() && a.count(a.unwanted) == 0 {
		return true, a.succeed(now)
	}

	var code ebb.Code
	var verdict string
	switch {
	case a.obstacles.cannotHeal(d.Change.PoolNames()):
		code, verdict = ebb.FailedPrecondition, "cannot run"
	case d.State == ebb.Deployed && d.Proving() && a.obstacles.failedStarts >= rolloutAttempts:
		code, verdict = ebb.FailedPrecondition, fmt.Sprintf("failed to start %d times", rolloutAttempts)
	case now.Before(a.deadline()):
		return false, nil
	case a.obstacles.refused():
		code, verdict = ebb.ResourceExhausted, "missed its deadline"
	default:
		code, verdict = ebb.DeadlineExceeded, "missed its deadline"
	}
	cause := ebb.Errorf(code, "%s", a.explainFailure(verdict, ready))
	a.log.Warn("change failed", "operation", d.Change.Operation, "cause", verdict)
	return true, a.transition(func(_ *store.Tx, d *ebb.Deployment) error {
		d.Fail(cause)
		return nil
	})
}

func (a *actor) succeed(now time.Time) error {
	before := a.deployment
	// A deployment that had no minimum may have been asleep; one that has a minimum now is not.
	started := before.State == ebb.Deploying || (before.Scaling.Min() == 0 && before.Change.Scaling.Min() > 0)
	err := a.transition(func(tx *store.Tx, d *ebb.Deployment) error {
		d.Succeed(now)
		if started {
			d.Status.WakeTime, d.Status.ZeroSince = now, time.Time{}
		}
		if before.State != ebb.Deploying {
			return nil
		}
		_, err := store.Endpoints.Update(tx, a.name.Parent(), func(e *ebb.Endpoint) error {
			if asked := before.Change.Traffic; len(asked) > 0 {
				siblings, err := store.Deployments.List(tx, e.Name+"/")
				if err != nil {
					return err
				}
				e.Traffic.Adopt(asked, a.name, siblings)
			}
			e.Traffic.Welcome(a.name)
			return nil
		})
		return err
	})
	if started && a.deployment.Status.WakeTime.Equal(now) {
		a.scaler.Started(now)
	}
	return err
}

// explainFailure names the thing, the cause and the fix, and adds what the replica last wrote.
func (a *actor) explainFailure(verdict string, ready int) string {
	d := a.deployment
	var text strings.Builder
	fmt.Fprintf(&text, "deployment %q", d.Title())
	if d.State == ebb.Deployed && d.Proving() {
		fmt.Fprintf(&text, ": version %s", d.Change.Model.Version())
	}
	fmt.Fprintf(&text, " %s: %s", verdict, a.shortfall(ready, max(d.Needed(), ready+min(a.count(a.unwanted), 1))))
	if a.obstacles.quota == nil && !a.obstacles.failing && a.count((*replica).starting) > 0 {
		text.WriteString(" If the model is just slow to load, raise the deployment's timeouts.")
	}
	if d.State == ebb.Deployed {
		text.WriteString(" The previous settings stay in force.")
	}

	var log []string
	if a.obstacles.failing {
		log = a.obstacles.lastFailure.Log
	} else if i := slices.IndexFunc(a.replicas, func(r *replica) bool { return a.running(r) && !r.ready() }); i >= 0 {
		log = a.lastLines(a.replicas[i].ID)
	}
	if len(log) > 0 {
		text.WriteString("\n\nIts last log lines:\n  " + strings.Join(log, "\n  "))
	}
	return text.String()
}

// expire ends a deployment whose time is up.
func (a *actor) expire(now time.Time) error {
	d := a.deployment
	passed := func(t time.Time) bool { return !t.IsZero() && !now.Before(t) }
	var reason string
	switch {
	case d.Ended():
		return nil
	case passed(d.DrainTime()):
		reason = fmt.Sprintf("its max_runtime_duration of %s has passed", d.FlexStart.MaxRuntimeDuration)
	case passed(a.undeployTime()):
		reason = "it was at zero replicas for 30 days"
	default:
		return nil
	}
	a.log.Info("deployment expired", "reason", reason)
	if target := a.scaler.Memory().Target; target > 0 {
		a.record(ebb.Decision{Time: now, From: target, Reason: reason})
	}
	return a.transition(func(tx *store.Tx, d *ebb.Deployment) error {
		d.Expire(now, reason)
		return tx.LeaveSplit(*d)
	})
}

// undeployTime returns when a sleeping deployment expires, or zero if it will not.
func (a *actor) undeployTime() time.Time {
	since := a.scaler.Memory().ZeroSince
	if since.IsZero() || a.deployment.Change != nil || a.deployment.Scaling.Min() > 0 || a.deployment.Scaling.Zero().DisableAutoUndeploy {
		return time.Time{}
	}
	return since.Add(ebb.MaxTimeAtZero)
}

// transition changes the record, unless a command has overtaken what the actor judged. Either way the actor
// then holds the latest record.
func (a *actor) transition(change func(*store.Tx, *ebb.Deployment) error) error {
	var latest ebb.Deployment
	err := a.cfg.Store.Write(a.ctx, func(tx *store.Tx) (err error) {
		latest, err = store.Deployments.Update(tx, a.name, func(d *ebb.Deployment) error {
			if d.State != a.deployment.State || operationOf(*d) != operationOf(a.deployment) {
				return nil
			}
			return change(tx, d)
		})
		return err
	})
	if err != nil {
		return err
	}
	return a.accept(latest)
}

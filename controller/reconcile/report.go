package reconcile

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// report stores the status and the decisions, finishes the operations that are due, and at the very end deletes
// the record. It writes nothing if nothing has changed, which is the case on most ticks.
func (a *actor) report(now time.Time) error {
	status := a.status()
	a.export(now, status)
	due := slices.DeleteFunc(slices.Clone(a.deployment.Outcomes), func(o ebb.Outcome) bool { return !a.settled(now, o) })
	finished := a.deployment.State == ebb.Undeploying && len(a.replicas) == 0
	if len(due) == 0 && len(a.decisions) == 0 && !finished && reflect.DeepEqual(status, a.deployment.Status) {
		return nil
	}

	if len(due) > 0 {
		a.cfg.Gateway.Settle(a.ctx)
	}
	err := a.cfg.Store.Write(a.ctx, func(tx *store.Tx) error {
		_, err := store.Deployments.Update(tx, a.name, func(d *ebb.Deployment) error {
			if finished {
				due = d.Outcomes // with any undeploy that was asked for a moment ago
			}
			for _, outcome := range due {
				if err := tx.FinishOperation(now, outcome); err != nil {
					return err
				}
			}
			d.Status, d.Outcomes = status, without(d.Outcomes, due)
			return nil
		})
		if err != nil {
			return err
		}
		if finished {
			return cmp.Or(store.Decisions.DeleteAll(tx, a.name+"/"), store.RecordingPages.DeleteAll(tx, a.name+"/"), store.Deployments.Delete(tx, a.name))
		}
		for _, decision := range a.decisions {
			if err := tx.AddDecision(a.name, decision); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.decisions, a.gone = nil, finished
	a.deployment.Status = status
	a.deployment.Outcomes = without(a.deployment.Outcomes, due)
	return nil
}

func without(outcomes, told []ebb.Outcome) []ebb.Outcome {
	return slices.DeleteFunc(slices.Clone(outcomes), func(o ebb.Outcome) bool {
		return slices.ContainsFunc(told, func(t ebb.Outcome) bool { return t.Operation == o.Operation })
	})
}

// settled reports whether an outcome can be told. Success is told at once. A failure or an undeploy waits until
// what it took has been given back, so that a caller who hears of it finds nothing left running.
func (a *actor) settled(now time.Time, o ebb.Outcome) bool {
	switch {
	case a.deployment.State == ebb.Undeploying:
		return len(a.replicas) == 0
	case o.Error == nil || a.deployment.Change != nil || !now.Before(a.progress.tellBy):
		return true
	}
	return a.count(func(r *replica) bool { return a.unwanted(r) || (!r.active() && !r.parked()) }) == 0
}

func (a *actor) status() ebb.Status {
	d, memory := a.deployment, a.scaler.Memory()
	status := ebb.Status{
		AvailableReplicaCount: a.count((*replica).ready),
		LastStart:             a.lastStart,
		LastFailure:           a.obstacles.lastFailure,
	}
	if i := slices.IndexFunc(a.replicas, func(r *replica) bool { return r.stuck != nil }); i >= 0 {
		status.Notes = []string{fmt.Sprintf("a replica cannot be stopped, and is tried again: %v", a.replicas[i].stuck)}
	}
	if d.Ended() {
		if d.State == ebb.Expired {
			status.Message = d.Status.Message
		}
		return status
	}
	status.TargetReplicaCount, status.Notes = memory.Target, append(status.Notes, a.scaler.Notes()...)
	status.WakeTime, status.ZeroSince = memory.WakeTime.UTC().Round(0), memory.ZeroSince.UTC().Round(0)

	// Scaling up is not a fault. Being below the minimum, or kept from the target, is.
	ready, wanted := status.AvailableReplicaCount, d.Wanted()
	troubled := len(a.obstacles.causes(wanted.PoolNames())) > 0 || a.count(unhealthy) > 0
	switch rejected := a.count(a.unwanted); {
	case rejected > 0 && d.Change == nil:
		status.Message = fmt.Sprintf("rolling back, and %d still run what was rejected: %s", rejected, a.shortfall(a.readyAsWanted(), memory.Target))
	case ready < a.scaling().Min() || (ready < memory.Target && troubled):
		status.Message = a.shortfall(ready, memory.Target)
	}
	return status
}

func unhealthy(r *replica) bool { return r.active() && r.status.Phase == pool.Unhealthy }

// shortfall says how many replicas are ready, and why the others are not.
func (a *actor) shortfall(ready, of int) string {
	parts := []string{fmt.Sprintf("%d of %d replicas ready", ready, of)}
	describe := func(state string, match func(*replica) bool) {
		i := slices.IndexFunc(a.replicas, match)
		if i < 0 {
			return
		}
		part := fmt.Sprintf("%d %s", a.count(match), state)
		if why := a.replicas[i].status.Message; why != "" {
			part += " (" + why + ")"
		}
		parts = append(parts, part)
	}
	describe("starting", func(r *replica) bool { return r.starting() && !r.launching })
	describe("unhealthy", unhealthy)
	parts = append(parts, a.obstacles.causes(a.deployment.Wanted().PoolNames())...)

	text := strings.Join(parts, "; ") + "."
	switch {
	case a.obstacles.quota == nil || a.obstacles.failing:
		return text
	case of == 1:
		return text + " Raise ebb_quota."
	case of > a.scaling().Min():
		return text + " Raise ebb_quota or lower max_replica_count."
	}
	return text + " Raise ebb_quota or lower min_replica_count."
}

package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// drainLimit is a backstop. The gateway ends every request sooner, at its endpoint's timeout.
const drainLimit = ebb.MaxInferenceTimeout + time.Minute

// stop drains a replica, stops it and books its running time.
func (a *actor) stop(r *replica) {
	r.dismissing = true
	record, exited := r.Replica, r.status.Phase == pool.Exited
	// Nothing extends a flex-start deadline, not even a request in flight.
	deadline := time.Time{}
	if a.deployment.FlexStart != nil {
		deadline = a.deployment.ExpireTime
	}
	atMost := func(d time.Duration) time.Duration {
		if deadline.IsZero() {
			return d
		}
		return max(min(d, deadline.Sub(a.cfg.Now())), 0)
	}

	a.tasks.Go(func() {
		if !exited {
			ctx, cancel := context.WithTimeout(a.ctx, atMost(drainLimit))
			a.cfg.Gateway.Drain(ctx, a.name, record.ID)
			cancel()
		}
		stopped := retry(a.ctx, a.log, "stop replica "+record.ID, func() error {
			// Recorded first, so that a restarted controller does not route to a server that is shutting down.
			if err := a.save(record, nil); err != nil {
				return err
			}
			status, err := a.cfg.Pool.Stop(a.ctx, record.ID, atMost(record.Version.Container.GracePeriod()))
			if err != nil {
				a.post(func() { r.stuck = err })
				return err
			}
			final := record
			final.Stage = ebb.Stopped
			if final.StartTime.IsZero() {
				final.StartTime = status.HostTime
			}
			return a.save(final, final.Usage(earliest(status.ExitTime, deadline, a.cfg.Now())))
		})
		if stopped {
			a.post(func() { r.Stage, r.dismissing, r.stuck = ebb.Stopped, false, nil })
		}
	})
}

func (a *actor) save(record ebb.Replica, usage []ebb.Usage) error {
	return a.cfg.Store.Write(a.ctx, func(tx *store.Tx) error {
		// An earlier try may have been committed unheard, and its usage must not be booked again.
		if stored, _, err := store.Replicas.Find(tx, record.Name()); err != nil || stored.Stage == ebb.Stopped {
			return err
		}
		for _, u := range usage {
			if err := tx.AddUsage(u); err != nil {
				return err
			}
		}
		return store.Replicas.Put(tx, record.Name(), record)
	})
}

// release gives back a stopped replica's place, and then its quota.
func (a *actor) release(r *replica) {
	r.dismissing = true
	id, record, placed := r.ID, r.Replica, r.placed
	a.tasks.Go(func() {
		released := retry(a.ctx, a.log, "release replica "+id, func() error {
			if err := a.cfg.Pool.Release(a.ctx, id); err != nil {
				return err
			}
			return a.cfg.Store.Write(a.ctx, func(tx *store.Tx) error { return tx.RemoveReplica(record) })
		})
		if !released {
			return
		}
		a.post(func() { a.replicas = slices.DeleteFunc(a.replicas, func(other *replica) bool { return other == r }) })
		// A refused launch frees no place. Saying that it did would have full pools asked in an endless circle.
		if placed {
			a.parent.CapacityChanged()
		} else {
			a.parent.quotaFreed()
		}
	})
}

// earliest returns the first of the times that are set.
func earliest(times ...time.Time) time.Time {
	return slices.MinFunc(slices.DeleteFunc(times, time.Time.IsZero), time.Time.Compare)
}

package reconcile

import (
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// reapOrphans stops the replicas that have no record, as after a lost database. After a restore it first waits for an admin.
func (r *Reconciler) reapOrphans(ctx context.Context) error {
	running, err := r.cfg.Pool.List(ctx)
	if err != nil {
		return err
	}
	records, err := store.View(ctx, r.cfg.Store, store.Replicas.Names)
	if err != nil {
		return err
	}
	owned := map[string]bool{}
	for _, record := range records {
		owned[record.ID()] = true
	}
	var orphans []ebb.Stray
	for _, id := range running {
		if !owned[id] {
			orphans = append(orphans, ebb.Stray{Kind: ebb.StrayReplica, ID: id})
		}
	}
	if orphans != nil {
		r.wg.Go(func() {
			if r.awaitConsent(orphans) {
				for _, orphan := range orphans {
					r.wg.Go(func() { r.reap(orphan.ID) })
				}
			}
		})
	}
	return nil
}

// awaitConsent reports whether the orphans may go, and is false only at Close.
func (r *Reconciler) awaitConsent(orphans []ebb.Stray) (may bool) {
	records := store.Records{Store: r.cfg.Store, Log: r.cfg.Log}
	ask := func() (err error) {
		may, err = records.MayRemove(r.ctx, orphans...)
		return err
	}
	for retry(r.ctx, r.cfg.Log, "report orphans", ask) && !may {
		orphans = nil // they are reported now
		if !wakeup.Sleep(r.ctx, retryPeriod) {
			return false
		}
	}
	return may
}

func (r *Reconciler) reap(id string) {
	r.cfg.Log.Warn("stopping a replica that has no owner", "replica", id)
	retry(r.ctx, r.cfg.Log, "stop orphan", func() error {
		if _, err := r.cfg.Pool.Stop(r.ctx, id, ebb.DefaultGracePeriod); err != nil {
			return err
		}
		return r.cfg.Pool.Release(r.ctx, id)
	})
	r.CapacityChanged()
}

package reconcile

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// launch asks the first pool that is worth asking for up to n replicas. Its answers decide where the rest go,
// so nothing more is asked until they are in.
func (a *actor) launch(now time.Time, n int) error {
	if n <= 0 || !a.obstacles.crashes.due(now) || a.count(launching) > 0 {
		return nil
	}
	pools := a.deployment.Wanted().PoolNames()
	id, found := a.obstacles.nextPool(now, pools)
	o := order{version: a.deployment.Wanted().Version, pool: id, count: n}

	if i := slices.IndexFunc(a.replicas, (*replica).parked); i >= 0 && a.rolling() {
		o.count, o.replaces = 1, a.replicas[i]
		if a.reusable(o.replaces) {
			o.pool, found = o.replaces.Pool, true
		}
	} else if a.obstacles.pools[id] != nil {
		o.count = 1 // it refused last time, so see whether it takes any
	}
	if !found || (a.obstacles.quota != nil && !a.obstacles.quota.due(now) && o.replaces == nil) {
		return nil
	}
	excess, err := a.admit(now, o)
	if err == nil && a.obstacles.setQuota(now, excess) {
		a.recordLimit(ebb.LimitQuota, excess.Error())
	}
	return err
}

// reusable reports whether a replica's place in its pool, and not only its quota, could serve another.
func (a *actor) reusable(r *replica) bool {
	return r.status.Leaving == "" && !r.placeLost && slices.Contains(a.deployment.Wanted().PoolNames(), r.Pool)
}

// order is a request to one pool.
type order struct {
	version  ebb.ModelVersion
	pool     string
	count    int
	replaces *replica // the parked replica whose room it takes over, if any
	errand   *errand  // what paces it, if the obstacles do not
}

// admit records as many replicas as the quota allows, and then asks the pool for them. It returns what stops the rest.
// Counting and recording are one transaction, so the quota holds however many deployments race.
func (a *actor) admit(now time.Time, o order) (excess *ebb.Excess, err error) {
	a.parent.setBlocked(a, true, true) // before looking, or room freed a moment later would go unheard

	d := a.deployment
	var settings ebb.Pool
	var records []ebb.Replica
	err = a.cfg.Store.Write(a.ctx, func(tx *store.Tx) (err error) {
		if settings, err = tx.Pool(o.pool); err != nil {
			return err
		}
		record := ebb.Replica{
			Deployment: a.name, Pool: o.pool, Machine: d.Machine(), Preemptible: d.Preemptible() || settings.Preemptible(d.Machine()),
			Version: o.version, HourlyPrice: settings.HourlyPrice(d.Machine()), Cluster: settings.Cluster(), Stage: ebb.Active, CreateTime: now,
		}
		if o.replaces != nil && o.replaces.Preemptible == record.Preemptible {
			record.Replaces = o.replaces.ID // and so needs no more quota than is held already
		} else if o.count, excess, err = fitQuota(tx, record, o.count); err != nil {
			return err
		}
		for range o.count {
			record.ID = strings.ToLower(rand.Text()[:12])
			if err := tx.AddReplica(record); err != nil {
				return err
			}
			records = append(records, record)
		}
		return nil
	})
	if errors.Is(err, store.ErrUnavailable) {
		// The records may be there all the same, and would hold quota. They go as those of a refused launch do.
		for _, record := range records {
			record.Stage = ebb.Stopped
			a.replicas = append(a.replicas, newReplica(record))
		}
	}
	if err != nil {
		return nil, err
	}

	logging := !d.Wanted().DisableContainerLogging
	for _, record := range records {
		r := newReplica(record)
		r.launching, r.errand, r.logging, r.evictAfter = true, o.errand, &logging, settings.EvictIdleAfter.Std()
		a.replicas = append(a.replicas, r)
		spec := pool.Spec{Replica: record, Settings: settings, Spot: d.Spot, Logging: logging, Deadline: d.ExpireTime}
		a.tasks.Go(func() {
			err := a.cfg.Pool.Launch(a.ctx, spec)
			a.post(func() { a.launched(r, o.replaces, err) })
			if err == nil {
				a.watch(r, spec.ID)
			}
		})
	}
	return excess, nil
}

// fitQuota returns how many of n such replicas the project's quota has room for, and what stops the rest.
func fitQuota(tx *store.Tx, r ebb.Replica, n int) (int, *ebb.Excess, error) {
	project := r.Deployment.Project()
	quota, found, err := store.Quotas.Find(tx, ebb.QuotaName(project))
	if err != nil || !found {
		return n, nil, err
	}
	held, err := tx.Claims(project)
	if err != nil {
		return 0, nil, err
	}
	for count := 1; count <= n; count++ {
		if excess := quota.Exceeded(held, ebb.Claim{Machine: r.Machine, Preemptible: r.Preemptible, Count: count}); excess != nil {
			return count - 1, excess, nil
		}
	}
	return n, nil, nil
}

// launched takes a pool's answer.
func (a *actor) launched(r, replaced *replica, err error) {
	r.launching, r.placed = false, err == nil
	switch {
	case err == nil && replaced != nil:
		replaced.placed = false
	case err == nil:
	case replaced != nil && pool.IsUnfit(err) && a.current(r):
		a.refused(r, err)
		a.failed(r, err.Error(), nil) // the place is still there, so only a back-off keeps it from trying at once
	case a.current(r) || r.errand != nil:
		a.refused(r, err)
		if replaced != nil {
			replaced.placeLost = true
		}
	}
	if err != nil {
		r.Stage = ebb.Stopped
	}
}

// refused backs off from a replica's pool, so that the next is tried.
func (a *actor) refused(r *replica, err error) {
	if r.errand != nil {
		r.errand.missed(a.cfg.Now())
		return
	}
	if a.obstacles.refuse(a.cfg.Now(), r, err) {
		a.recordLimit(ebb.LimitCapacity, a.obstacles.pools[r.Pool].reason)
	}
}

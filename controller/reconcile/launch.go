package reconcile

import (
	"crypto/rand"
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
	if n <= 0 || !a.obstacles.crashes.due(now) || a.count(func(r *replica) bool { return r.launching }) > 0 {
		return nil
	}
	pools := a.deployment.Wanted().PoolNames()
	id, found := a.obstacles.nextPool(now, pools)

	if i := slices.IndexFunc(a.replicas, (*replica).parked); i >= 0 && a.rolling() {
		parked := a.replicas[i]
		if slices.Contains(pools, parked.Pool) {
			id, found = parked.Pool, true
		}
		if !found {
			return nil
		}
		return a.admit(now, id, 1, parked)
	}

	if !found || (a.obstacles.quota != nil && !a.obstacles.quota.due(now)) {
		return nil
	}
	if a.obstacles.pools[id] != nil {
		n = 1 // it refused last time, so see whether it takes any
	}
	return a.admit(now, id, n, nil)
}

// admit records as many of n replicas as the quota allows, and then asks the pool for them.
// Counting and recording are one transaction, so the quota holds however many deployments race.
func (a *actor) admit(now time.Time, poolID string, n int, replaces *replica) error {
	a.parent.setBlocked(a, true) // before looking, or room freed a moment later would go unheard

	d := a.deployment
	var settings ebb.Pool
	var records []ebb.Replica
	var excess *ebb.Excess
	err := a.cfg.Store.Write(a.ctx, func(tx *store.Tx) (err error) {
		if settings, err = tx.Pool(poolID); err != nil {
			return err
		}
		record := ebb.Replica{
			Deployment: a.name, Pool: poolID, Machine: d.Machine(), Preemptible: d.Preemptible() || settings.Preemptible(),
			Version:     d.Wanted().Version,
			HourlyPrice: settings.HourlyPrice(d.Machine()), Stage: ebb.Active, CreateTime: now,
		}
		if replaces != nil && replaces.Preemptible == record.Preemptible {
			record.Replaces = replaces.ID // and so needs no more quota than is held already
		} else if n, excess, err = fitQuota(tx, record, n); err != nil {
			return err
		}
		for range n {
			record.ID = strings.ToLower(rand.Text()[:12])
			if err := store.Replicas.Put(tx, record.Name(), record); err != nil {
				return err
			}
			records = append(records, record)
		}
		return nil
	})
	if err != nil {
		return err
	}

	if a.obstacles.setQuota(now, excess) {
		a.recordLimit(ebb.LimitQuota, excess.Error())
	}
	if len(records) > 0 && records[0].Replaces == "" {
		replaces = nil
	}
	logging := !d.Wanted().DisableContainerLogging
	for _, record := range records {
		r := newReplica(record)
		r.launching, r.logging = true, &logging
		a.replicas = append(a.replicas, r)
		spec := pool.Spec{Replica: record, Settings: settings, Spot: d.Spot, Logging: logging, Deadline: d.ExpireTime}
		a.tasks.Go(func() {
			err := a.cfg.Pool.Launch(a.ctx, spec)
			a.post(func() { a.launched(r, replaces, err) })
			if err == nil {
				a.watch(r, spec.ID)
			}
		})
	}
	return nil
}

// fitQuota returns how many of n such replicas the project's quota has room for, and what stops the rest.
func fitQuota(tx *store.Tx, r ebb.Replica, n int) (int, *ebb.Excess, error) {
	project := r.Deployment.Project()
	quota, found, err := store.Quotas.Find(tx, ebb.QuotaName(project))
	if err != nil || !found {
		return n, nil, err
	}
	replicas, err := store.Replicas.List(tx, ebb.KindProject.Name("", project)+"/")
	if err != nil {
		return 0, nil, err
	}
	held := ebb.Claims(replicas)
	for count := 1; count <= n; count++ {
		if excess := quota.Exceeded(held, ebb.Claim{Machine: r.Machine, Preemptible: r.Preemptible, Count: count}); excess != nil {
			return count - 1, excess, nil
		}
	}
	return n, nil, nil
}

// launched takes a pool's answer.
func (a *actor) launched(r, replaced *replica, err error) {
	r.launching = false
	if err == nil {
		r.placed = true
		if replaced != nil {
			replaced.placed = false
		} else {
			a.obstacles.accepted(r.Pool, r.CreateTime)
		}
		return
	}

	if a.current(r) {
		if replaced != nil {
			a.failed(r, err.Error(), nil) // its place was certain, so only a back-off keeps it from trying at once
		}
		if a.obstacles.refuse(a.cfg.Now(), r.Pool, err) {
			a.recordLimit(ebb.LimitCapacity, a.obstacles.pools[r.Pool].reason)
		}
	}
	r.Stage = ebb.Stopped
}

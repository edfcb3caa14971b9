package gce

import (
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	ticksPerSweep = 20
	// forgetZoneAfter is far longer than any create can take to turn up.
	forgetZoneAfter = 24 * time.Hour
)

// keepSweeping deletes this controller's VMs that no replica accounts for: one whose create was given up and
// worked after all, or whose record was lost.
func (p *Pool) keepSweeping() {
	for {
		var zones sync.WaitGroup
		for _, u := range p.owner.used() {
			zones.Go(func() { p.sweep(u) })
		}
		zones.Wait()
		if !wakeup.Sleep(p.ctx, ticksPerSweep*p.cfg.Tick) {
			return
		}
	}
}

func (p *Pool) sweep(u use) {
	log := p.cfg.Log.With("project", u.Project, "zone", u.Zone)
	found, err := p.cloud.list(p.ctx, u.location, p.owner.id)
	if err == nil && len(found) == 0 && time.Since(u.Time) > forgetZoneAfter {
		err = p.owner.leave(u)
	}
	if err != nil && p.ctx.Err() == nil {
		log.Warn("cannot sweep a zone for orphaned VMs", "error", describe(err, u.location))
	}

	var deletes sync.WaitGroup
	defer deletes.Wait()
	for _, instance := range found {
		// A VM is recorded before it is asked for, so one that was listed and has no record now will never have one.
		orphan := vm{location: u.location, Name: instance.Name}
		if !p.owner.owns(instance) || p.accountsFor(instance.Labels[ReplicaLabel], orphan) {
			continue
		}
		if may, err := p.cfg.Records.MayRemove(p.ctx, ebb.Stray{Kind: ebb.StrayVM, ID: orphan.Name, Where: u.Project + "/" + u.Zone}); !may {
			if err != nil && p.ctx.Err() == nil {
				log.Warn("cannot delete an orphaned VM", "vm", orphan.Name, "error", err)
			}
			continue
		}
		log.Warn("deleting a VM that no replica owns", "vm", orphan.Name)
		deletes.Go(func() {
			err := p.cloud.delete(p.ctx, orphan)
			if err == nil {
				err = p.cfg.Fleet.Forget(orphan.Name)
			}
			if err == nil && p.find(instance.Labels[ReplicaLabel]) == nil {
				err = p.cfg.Fleet.Release(p.ctx, instance.Labels[ReplicaLabel])
			}
			if err != nil && p.ctx.Err() == nil {
				log.Warn("cannot delete an orphaned VM", "vm", orphan.Name, "error", describe(err, u.location))
			}
		})
	}
}

func (p *Pool) accountsFor(replica string, v vm) bool {
	r := p.find(replica)
	if r == nil {
		return false
	}
	own := r.snapshot().VM
	return own.location == v.location && own.Name == v.Name
}

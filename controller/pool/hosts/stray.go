package hosts

import (
	"maps"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// reap ends a replica that was given up or never confirmed. No request reaches it, so it gets no grace.
// If it is spared, the host's next report asks again.
func (f *Fleet) reap(h *host, l *link, id string) {
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(h.strays, id)
	}()
	may, err := f.cfg.Records.MayRemove(f.ctx, ebb.Stray{Kind: ebb.StrayReplica, ID: id, Where: h.Name})
	if err == nil && !may {
		return
	}
	f.mu.Lock()
	wanted := h.wants(id) // its launch may have been repeated meanwhile
	f.mu.Unlock()
	if wanted {
		return
	}
	if err == nil {
		_, err = call(f.ctx, l, stopAllowance, wire.Stop, wire.Order{ID: id})
	}
	var report wire.Report
	if err == nil {
		report, err = call(f.ctx, l, stopAllowance, wire.Release, wire.Order{ID: id})
	}
	if err == nil {
		f.heed(h, report)
		f.cfg.Log.Info("removed a stray replica", "host", h.Name, "replica", id)
		f.capacityChanged()
	} else if l.ctx.Err() == nil {
		f.cfg.Log.Warn("cannot remove a stray replica", "host", h.Name, "replica", id, "error", err)
	}
}

// turnAway answers the report of a host that has our certificate but no record. Told that it was removed, it stops its replicas.
func (f *Fleet) turnAway(name, address string, report wire.Report) error {
	strays := []ebb.Stray{{Kind: ebb.StrayHost, ID: name, Where: address}}
	for _, id := range slices.Sorted(maps.Keys(report.Replicas)) {
		strays = append(strays, ebb.Stray{Kind: ebb.StrayReplica, ID: id, Where: name})
	}
	switch may, err := f.cfg.Records.MayRemove(f.ctx, strays...); {
	case err != nil:
		return err
	case !may:
		return ebb.Errorf(ebb.Unavailable, "the controller was restored from a backup that does not know host %q. To keep it, give it a new token", name)
	}
	return ebb.Errorf(ebb.Unauthenticated, "host %q was removed or replaced. To join again, give a new token from `ebb hosts token`", name)
}

package kube

import (
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// strayPeriod is how often a stray that was spared is asked about again.
const strayPeriod = 2 * time.Second

// reap removes a Pod that has no record, as one is left by a restore or by a deposed leader's last launch.
func (p *Pool) reap(r *replica) {
	for again := true; again; again = wakeup.Sleep(r.ctx, strayPeriod) {
		may, err := p.cfg.Records.MayRemove(r.ctx, ebb.Stray{Kind: ebb.StrayReplica, ID: r.id, Where: r.cluster.place.Namespace})
		if err == nil && may {
			p.cfg.Log.Warn("stopping a Pod that has no owner", "pod", r.name)
			err = r.stop(p.ctx, ebb.DefaultGracePeriod)
		}
		if err != nil && r.ctx.Err() == nil {
			p.cfg.Log.Warn("cannot remove a stray Pod", "pod", r.name, "error", err)
		}
	}
}

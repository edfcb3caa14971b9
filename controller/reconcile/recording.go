package reconcile

import (
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/recording"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (r *Reconciler) startRecording() {
	r.recorder = &recording.Recorder{Store: r.cfg.Store, Counts: r.counts, Rest: r.cfg.Tick, Now: r.cfg.Now, Log: r.cfg.Log}
	r.wg.Go(func() { r.recorder.Run(r.ctx) })
}

func (r *Reconciler) counts(yield func(ebb.Name, gateway.Demand) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.actors {
		if !yield(name, r.cfg.Gateway.Demand(name)) {
			return
		}
	}
}

// Recording returns a deployment's traffic over the last week.
func (r *Reconciler) Recording(ctx context.Context, deployment ebb.Name) (ebb.Recording, error) {
	return r.recorder.Week(ctx, deployment)
}

package reconcile

import "github.com/ebb-serving/terraform-provider-ebb/internal/ebb"

// Wake counts as a request to a deployment, without one being sent.
func (r *Reconciler) Wake(name ebb.Name) {
	a := r.actor(name)
	select {
	case <-a.started:
	case <-r.ctx.Done():
		return
	}
	a.post(func() {
		if a.scaler != nil && !a.deployment.Ended() {
			a.scaler.Wake(a.cfg.Now(), a.scaling())
		}
	})
}

package gce

import (
	"context"
	"fmt"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

// discard deletes the recorded VM and forgets its host. It returns when that is done, or when ctx ends.
func (r *replica) discard(ctx context.Context) {
	v := r.snapshot().VM
	if v.Name == "" {
		return
	}
	for wait := r.cloud.pause; ; wait = min(2*wait, 2*r.cfg.Tick) {
		err := r.remove(ctx, v)
		if err == nil {
			r.note(func(rec *record) { rec.VM = vm{} })
			return
		}
		if ctx.Err() != nil {
			return
		}
		err = fmt.Errorf("VM %s in %s may still be running: %s", v.Name, v.Zone, describe(err, v.location))
		r.log.Error("cannot delete a VM; will keep trying", "error", err)
		r.say(err.Error())
		select {
		case r.stuck <- err:
		default:
		}
		if !wakeup.Sleep(ctx, wait) {
			return
		}
	}
}

// remove returns nil only when Google has no such VM and is not about to make one.
func (r *replica) remove(ctx context.Context, v vm) error {
	for rounds := 0; !v.Asked.IsZero(); rounds++ {
		// In this order, or the create could finish between the two looks and be missed by both.
		underway, err := r.cloud.underway(ctx, v)
		if err != nil {
			return err
		}
		instance, err := r.cloud.get(ctx, v)
		if err != nil {
			return err
		}
		exists := instance != nil && r.owner.owns(instance)
		if !exists && !underway {
			break
		}
		if rounds > 0 && !wakeup.Sleep(ctx, r.cloud.pause) {
			return ctx.Err()
		}
		if exists {
			if err := r.cloud.delete(ctx, v); err != nil {
				return err
			}
			r.log.Info("deleted a VM", "vm", v.Name, "zone", v.Zone)
		}
	}
	if err := r.cfg.Fleet.Forget(v.Name); err != nil {
		return err
	}
	return r.cfg.Fleet.Release(ctx, r.order.ID)
}

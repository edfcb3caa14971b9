package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	insertTries = 4
	// createTimeout is how long Google may take to start a VM, beyond its time in the queue.
	createTimeout = 20 * time.Minute
)

// rent tries the zones in order, and returns nil once a VM runs.
func (r *replica) rent(ctx context.Context) error {
	zones := r.order.zones()
	for ctx.Err() == nil {
		rec := r.snapshot()
		if rec.VM.Name == "" {
			if err := r.chooseZone(zones, rec.NextZone); err != nil {
				return err
			}
			continue
		}
		r.say(r.waitingMessage(rec.VM, zones[:rec.NextZone-1]))
		instance, err := r.create(ctx)
		if err == nil {
			r.backoffs.accept(r.order.inZone(rec.VM.Zone))
			r.started(instance)
			return nil
		}
		if ctx.Err() == nil {
			refusal := refusalOf(err, r.order, rec.VM.location)
			r.log.Warn("a zone gave no VM", "zone", rec.VM.Zone, "cause", refusal.Reason)
			r.backoffs.refuse(r.order.inZone(rec.VM.Zone), *refusal)
			r.discard(ctx)
		}
	}
	return context.Cause(ctx)
}

// chooseZone names a VM in the first zone, from next on, that is not being backed off from.
func (r *replica) chooseZone(zones []string, next int) error {
	for i := next; i < len(zones); i++ {
		if _, holds := r.backoffs.last(r.order.inZone(zones[i])); holds {
			continue
		}
		at := location{r.order.settings().Project, zones[i]}
		if err := r.owner.enter(at); err != nil {
			return fmt.Errorf("record the use of zone %s: %w", at.Zone, err)
		}
		return r.update(func(rec *record) {
			rec.NextZone, rec.VM = i+1, vm{location: at, Name: r.owner.vmName(r.order.ID, i), RequestID: uuid.NewString()}
		})
	}
	return exit{
		Refused: true, Hopeless: pool.IsUnfit(r.backoffs.refusal(r.order)),
		Message: cmp.Or(r.backoffs.reasons(r.order, zones), "none of its zones gave a VM"),
	}
}

func (r *replica) waitingMessage(v vm, passed []string) string {
	message := fmt.Sprintf("waiting for a VM in %s", v.Zone)
	if r.order.provisioning() == ebb.ProvisionFlexStart {
		message = fmt.Sprintf("queued for a flex-start VM in %s", v.Zone)
	}
	if why := r.backoffs.reasons(r.order, passed); why != "" {
		message += "; " + why
	}
	return message
}

// create asks for the recorded VM, unless that has been done, and returns it once it runs.
func (r *replica) create(ctx context.Context) (*compute.Instance, error) {
	var failure error
	if r.snapshot().VM.Operation == "" {
		failure = r.ask(ctx)
	}
	v := r.snapshot().VM
	if v.Asked.IsZero() {
		return nil, failure
	}

	queue := r.order.queueTimeout(v.Asked)
	ctx, cancel := context.WithTimeout(ctx, queue+createTimeout)
	defer cancel()
	if failure == nil {
		failure = r.awaitCreate(ctx, v)
	}
	// Google can report failure for a create that worked, so only the VM itself has the last word.
	switch instance := r.awaitRunning(ctx, v); {
	case instance != nil:
		return instance, nil
	case queue > 0 && time.Since(v.Asked) >= queue && !overQuota(failure):
		return nil, pool.Full("zone %s had no capacity for %s within %s", v.Zone, r.order, ebb.Duration(queue.Round(time.Second)))
	case ctx.Err() != nil:
		return nil, pool.Full("zone %s did not start the VM within %s", v.Zone, ebb.Duration(createTimeout))
	}
	return nil, cmp.Or(failure, pool.Full("the VM in zone %s was stopped or deleted as it started", v.Zone))
}

// ask sends the request, and repeats it while its fate is unknown.
func (r *replica) ask(ctx context.Context) error {
	b, template, err := r.blueprint(ctx)
	if err != nil {
		return err
	}
	// After a restart, the earlier controller's request may have arrived.
	mayExist := !b.vm.Asked.IsZero()
	if !mayExist {
		b.vm.Asked = time.Now()
		if err := r.update(func(rec *record) { rec.VM = b.vm }); err != nil {
			return err
		}
	}
	for try, instance := 1, b.instance(); ; try++ {
		// A stop does not cut this call, or nobody would know whether there is a VM to delete.
		op, err := r.cloud.insert(r.ctx, b.vm, instance, template)
		if err == nil {
			r.log.Info("asked for a VM", "vm", b.vm.Name, "zone", b.vm.Zone, "machine", r.order.String())
			r.note(func(rec *record) { rec.VM.Operation = op.Name })
			return nil
		}
		mayExist = mayExist || !hadNoEffect(err)
		if try < insertTries && worthRepeating(err) && wakeup.Sleep(ctx, r.cloud.pause<<(try-1)) {
			continue
		}
		if !mayExist {
			r.note(func(rec *record) { rec.VM.Asked = time.Time{} })
		}
		return err
	}
}

// blueprint also returns the path of the pool's template, if it has one.
func (r *replica) blueprint(ctx context.Context) (b blueprint, path string, err error) {
	b = blueprint{order: r.order, vm: r.snapshot().VM, controller: r.owner.id}
	if name := r.order.settings().InstanceTemplate; name != "" {
		path = qualify(b.vm.Project, "global/instanceTemplates", name)
		template, err := r.cloud.template(ctx, path)
		if err == nil {
			err = checkTemplate(template)
		}
		if err != nil {
			return b, path, err
		}
		b.template = template.Properties
	}
	b.boot.Machine = r.order.Machine
	if b.boot.Download, err = r.cfg.Fleet.Download(); err != nil {
		return b, path, err
	}
	b.boot.Join, err = r.cfg.Fleet.Invite(hosts.Invitation{
		Host: b.vm.Name, Pool: r.order.Pool, Rented: true, TTL: r.order.queueTimeout(time.Now()) + createTimeout + r.order.joinTimeout(),
	})
	return b, path, err
}

// awaitCreate returns how the create ended.
func (r *replica) awaitCreate(ctx context.Context, v vm) error {
	for ctx.Err() == nil {
		err := r.cloud.await(ctx, v.location, v.Operation)
		_, failed := errors.AsType[*operationError](err)
		switch {
		case statusOf(err) == http.StatusNotFound:
			return nil // Google keeps an operation only for a while after it is done
		case err == nil || failed:
			return err
		}
		r.sitOut(ctx, v, err)
	}
	return ctx.Err()
}

// awaitRunning returns the VM once it runs, or nil once it is clear that it will not.
func (r *replica) awaitRunning(ctx context.Context, v vm) *compute.Instance {
	for ctx.Err() == nil {
		instance, err := r.cloud.get(ctx, v)
		switch {
		case err != nil:
			r.sitOut(ctx, v, err)
		case instance == nil || !r.owner.owns(instance):
			return nil
		case instance.Status == "RUNNING":
			return instance
		case slices.Contains([]string{"PENDING", "PROVISIONING", "STAGING"}, instance.Status):
			wakeup.Sleep(ctx, r.cloud.pause)
		default:
			return nil
		}
	}
	return nil
}

// sitOut waits after a failed look at a create. Giving up would not help: it takes the API to delete the VM, too.
func (r *replica) sitOut(ctx context.Context, v vm, err error) {
	if ctx.Err() == nil {
		r.say(fmt.Sprintf("waiting for a VM in %s, but %s", v.Zone, describe(err, v.location)))
		wakeup.Sleep(ctx, r.cfg.Tick)
	}
}

// started takes the VM's times from Google, which knows them even if no controller was there to see it start.
func (r *replica) started(instance *compute.Instance) {
	start := time.Now()
	if reported, err := time.Parse(time.RFC3339, instance.LastStartTimestamp); err == nil && reported.Before(start) {
		start = reported
	}
	end := endOf(instance, start.Add(r.order.runDuration(r.snapshot().VM.Asked)))
	r.note(func(rec *record) { rec.VM.Operation, rec.HostTime, rec.EndTime = "", start, end })
	r.log.Info("a VM runs", "vm", instance.Name, "until", end)
}

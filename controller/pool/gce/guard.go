package gce

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// maxDrain is the most of a VM's last stretch that is kept for finishing requests, not for awaiting a replacement.
const maxDrain = 10 * time.Minute

// vmLost is the reason for the end of a replica whose VM no longer runs.
type vmLost string

func (v vmLost) Error() string { return string(v) }

// guard ends the replica if its VM stops, and announces the VM's end ahead of time. It returns when ctx ends.
func (r *replica) guard(ctx context.Context) {
	for {
		if err := r.look(ctx); err != nil {
			r.log.Warn("a VM is lost", "cause", err)
			r.end(err)
			return
		}
		end := r.snapshot().EndTime
		r.feed.Update(func(s *pool.Status) { r.markLeaving(s, end) })
		wait := r.cfg.Tick
		if notice := time.Until(end) - r.order.settings().ReplacementLead(); notice > 0 {
			wait = min(wait, notice)
		}
		if !wakeup.Sleep(ctx, wait) {
			return
		}
	}
}

// look returns nil if the VM runs, or if Google cannot say. In an outage of the API, the agent's word is enough.
func (r *replica) look(ctx context.Context) error {
	rec := r.snapshot()
	instance, err := r.cloud.get(ctx, rec.VM)
	if err != nil {
		return nil //nolint:nilerr // not knowing is no loss
	}
	if instance != nil && instance.Status == "RUNNING" {
		if end := endOf(instance, rec.EndTime); !end.Equal(rec.EndTime) {
			r.note(func(rec *record) { rec.EndTime = end })
		}
		return nil
	}
	what := "was deleted, and not by Ebb"
	switch {
	case !time.Now().Before(rec.EndTime) && !r.order.Deadline.IsZero():
		return errDeadline
	case !time.Now().Before(rec.EndTime):
		what = "reached the pool's max_run_duration"
	case r.order.provisioning() == ebb.ProvisionSpot:
		what = "was preempted"
	case instance != nil:
		what = "is " + strings.ToLower(strings.ReplaceAll(instance.Status, "_", " "))
	}
	return vmLost(fmt.Sprintf("its %s VM in %s %s", r.order.terms(), rec.VM.Zone, what))
}

// endOf returns when Google says that it will delete the VM, if it says. Its word beats Ebb's estimate.
func endOf(instance *compute.Instance, estimate time.Time) time.Time {
	if status := instance.ResourceStatus; status != nil && status.Scheduling != nil {
		if end, err := time.Parse(time.RFC3339, status.Scheduling.TerminationTimestamp); err == nil {
			return end
		}
	}
	return estimate
}

// markLeaving asks for a replacement once the VM's end is near. A deployment with a deadline ends with its VMs.
func (r *replica) markLeaving(s *pool.Status, end time.Time) {
	lead := r.order.settings().ReplacementLead()
	if !r.order.Deadline.IsZero() || time.Until(end) > lead {
		return
	}
	if by := end.Add(-min(lead/2, maxDrain)); s.LeaveBy.IsZero() || by.Before(s.LeaveBy) {
		s.Leaving, s.LeaveBy = "its VM reaches the pool's max_run_duration at "+end.UTC().Format(time.RFC3339), by
	}
}

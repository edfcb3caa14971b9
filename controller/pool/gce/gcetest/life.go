package gcetest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The states of a VM.
const (
	pending    = "PENDING"
	staging    = "STAGING"
	running    = "RUNNING"
	stopping   = "STOPPING"
	terminated = "TERMINATED"
)

type vm struct {
	compute.Instance
	zone   string
	serial int       // orders the queue
	due    time.Time // when it leaves its state by itself; zero is never

	create  *operation
	deletes []*operation
	doomed  bool // it is deleted once it has stopped

	console  func() string
	powerOff func()
}

type operation struct {
	compute.Operation
	fault Fault // reported in place of success
	done  chan struct{}
}

func (s *Server) newOperation(kind, zone, target string, fault Fault) *operation {
	name := fmt.Sprintf("operation-%d", len(s.operations)+1)
	s.operations[name] = &operation{done: make(chan struct{}), fault: fault, Operation: compute.Operation{
		Kind: "compute#operation", Name: name, OperationType: kind, Status: "RUNNING", Zone: link(zone), TargetLink: link(zone) + "/instances/" + target,
	}}
	return s.operations[name]
}

func link(zone string) string {
	return "https://www.googleapis.com/compute/v1/projects/" + Project + "/zones/" + zone
}

// finish ends an operation, unless it has ended.
func (o *operation) finish() {
	if o.fault.InOperation {
		o.fail(o.fault.Status, &compute.OperationErrorErrors{Code: cmp.Or(o.fault.Reason, "INTERNAL_ERROR"), Message: o.fault.message()})
	} else if o.Status != "DONE" {
		o.Status, o.Progress = "DONE", 100
		close(o.done)
	}
}

func (o *operation) fail(status int, failure *compute.OperationErrorErrors) {
	if o.Status != "DONE" {
		o.Status, o.HttpErrorStatusCode, o.HttpErrorMessage = "DONE", int64(status), http.StatusText(status)
		o.Error = &compute.OperationError{Errors: []*compute.OperationErrorErrors{failure}}
		close(o.done)
	}
}

// admit gives a new VM its first state, or fails its create. Like all that follows, it needs s.mu.
func (s *Server) admit(v *vm, wait time.Duration) {
	if quota := s.conditions.Quota; quota != nil && len(s.vms) >= *quota {
		region := ebb.ZoneRegion(v.zone)
		v.create.fail(http.StatusForbidden, &compute.OperationErrorErrors{
			Code: "QUOTA_EXCEEDED", Message: fmt.Sprintf("Quota 'INSTANCES' exceeded.  Limit: %d.0 in region %s.", *quota, region),
			ErrorDetails: []*compute.OperationErrorErrorsErrorDetails{{QuotaInfo: &compute.QuotaExceededInfo{
				MetricName: "compute.googleapis.com/instances", LimitName: "INSTANCES-per-project-region",
				Limit: float64(*quota), Dimensions: map[string]string{"region": region},
			}}},
		})
		return
	}
	v.Status, v.due, v.serial = pending, s.now().Add(wait), len(s.operations)
	s.vms[v.zone+"/"+v.Name] = v
}

// settle moves each VM on as far as it can go now, and sets the alarm for the next.
func (s *Server) settle() {
	now, next := s.now(), time.Hour
	for _, v := range slices.SortedFunc(maps.Values(s.vms), func(a, b *vm) int { return a.serial - b.serial }) {
		due := func() bool { return !v.due.IsZero() && !now.Before(v.due) }
		if v.Status == pending && s.hasCapacity(v) {
			v.Status, v.due = staging, now.Add(s.conditions.CreateTime)
		}
		switch {
		case !due():
		case v.Status == pending:
			delete(s.vms, v.zone+"/"+v.Name)
			v.create.fail(http.StatusServiceUnavailable, &compute.OperationErrorErrors{
				Code:    "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
				Message: fmt.Sprintf("The zone 'projects/%s/zones/%s' does not have enough resources available to fulfill the request.", Project, v.zone),
			})
		case v.Status == staging:
			s.boot(v)
		case v.Status == running:
			s.terminate(v)
		}
		if !v.due.IsZero() && !due() {
			next = min(next, v.due.Sub(now))
		}
	}
	s.alarm.Reset(next)
}

func (s *Server) hasCapacity(v *vm) bool {
	name := reservationOf(v)
	if name == "" {
		return !slices.Contains(s.conditions.OutOfStock, v.zone)
	}
	left := s.conditions.Reservations[name]
	for _, other := range s.vms {
		if other.Status != pending && reservationOf(other) == name {
			left--
		}
	}
	return left > 0
}

func reservationOf(v *vm) string {
	if a := v.ReservationAffinity; a != nil && len(a.Values) > 0 {
		return v.zone + "/" + a.Values[0]
	}
	return ""
}

func (s *Server) boot(v *vm) {
	v.Status, v.due, v.LastStartTimestamp = running, time.Time{}, s.now().Format(time.RFC3339Nano)
	if run := v.Scheduling.MaxRunDuration; run != nil {
		v.endAt(s.now().Add(durationOf(run)))
	} else if at, err := time.Parse(time.RFC3339, v.Scheduling.TerminationTime); err == nil {
		v.endAt(at)
	}
	v.console, v.powerOff = s.guest(v.Instance, s.conditions.GuestEnv)
	v.create.finish()
}

func (v *vm) endAt(end time.Time) {
	v.due = end
	v.ResourceStatus = &compute.ResourceStatus{Scheduling: &compute.ResourceStatusScheduling{TerminationTimestamp: end.Format(time.RFC3339Nano)}}
}

func durationOf(d *compute.Duration) time.Duration {
	return time.Duration(d.Seconds)*time.Second + time.Duration(d.Nanos)
}

// terminate is what Google does at a preemption or a deadline. Its default is to stop the VM and keep it.
func (s *Server) terminate(v *vm) {
	if v.Scheduling != nil && v.Scheduling.InstanceTerminationAction == "DELETE" {
		s.remove(v, nil)
	} else {
		s.stop(v)
	}
}

// remove deletes a VM, and then finishes op if there is one.
func (s *Server) remove(v *vm, op *operation) {
	if v.doomed = true; op != nil {
		v.deletes = append(v.deletes, op)
	}
	if v.create != nil {
		v.create.fail(http.StatusBadRequest, &compute.OperationErrorErrors{Code: "OPERATION_CANCELED_BY_USER", Message: "The instance was deleted."})
	}
	s.stop(v)
}

func (s *Server) stop(v *vm) {
	if v.Status == stopping {
		return
	}
	powerOff := v.powerOff
	v.Status, v.due, v.powerOff = stopping, time.Time{}, nil
	s.tasks.Go(func() {
		if powerOff != nil {
			powerOff()
		}
		s.change(func() {
			if v.Status = terminated; v.doomed {
				delete(s.vms, v.zone+"/"+v.Name)
			}
			for _, op := range v.deletes {
				op.finish()
			}
		})
	})
}

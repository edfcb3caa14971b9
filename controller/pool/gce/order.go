package gce

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// order says on what terms a replica's VM is rented: the deployment's where it has chosen, and otherwise the pool's.
type order struct{ pool.Spec }

func (o order) settings() *ebb.ComputeEnginePool { return o.Settings.ComputeEngine }

func (o order) provisioning() ebb.Provisioning {
	switch {
	case !o.Deadline.IsZero():
		return ebb.ProvisionFlexStart
	case o.Spot:
		return ebb.ProvisionSpot
	case o.Machine.Reserved():
		return ebb.ProvisionStandard
	}
	return cmp.Or(o.settings().Provisioning, ebb.ProvisionStandard)
}

// reservation is "any", "none", a reservation, or empty if nobody has chosen.
func (o order) reservation() string {
	if o.provisioning() != ebb.ProvisionStandard {
		return ebb.NoReservation
	}
	return cmp.Or(o.Machine.Reservation, o.settings().Reservation)
}

func namesReservation(setting string) bool {
	return setting != "" && setting != ebb.AnyReservation && setting != ebb.NoReservation
}

var zoneInPath = regexp.MustCompile(`/zones/([^/]+)/`)

// zones returns the pool's, or only that of the reservation if its name has one.
func (o order) zones() []string {
	zones := slices.Clone(o.settings().Zones)
	if own := zoneInPath.FindStringSubmatch(o.reservation()); own != nil {
		return slices.DeleteFunc(zones, func(zone string) bool { return zone != own[1] })
	}
	return zones
}

// runDuration returns how long Google lets the VM run. It counts from the VM's start, so a deadline is passed by as
// long as the VM was queued, if no controller is there to delete it.
func (o order) runDuration(now time.Time) time.Duration {
	if o.Deadline.IsZero() {
		return o.settings().RunDuration()
	}
	return min(max(o.Deadline.Sub(now), ebb.MinFlexVMRun), ebb.MaxFlexVMRun)
}

// queueTimeout returns how long Google may keep the request waiting for capacity.
func (o order) queueTimeout(now time.Time) time.Duration {
	if o.provisioning() != ebb.ProvisionFlexStart {
		return 0
	}
	timeout := o.settings().QueueTimeout.Or(ebb.DefaultQueueTimeout)
	if !o.Deadline.IsZero() {
		timeout = max(min(timeout, o.Deadline.Sub(now)), ebb.MinFlexVMWait)
	}
	return timeout
}

func (o order) joinTimeout() time.Duration {
	return o.settings().JoinTimeout.Or(ebb.DefaultJoinTimeout)
}

// platform is the VM's, as Go names it.
func (o order) platform() string {
	if strings.HasPrefix(o.Machine.Type, "a4x-") {
		return "linux/arm64"
	}
	return "linux/amd64"
}

// check refuses what no zone could give.
func (o order) check() error {
	container := o.Version.Container
	switch {
	case o.settings() == nil:
		return pool.Unfit("it has no compute_engine settings")
	case namesReservation(o.Machine.Reservation) && o.provisioning() != ebb.ProvisionStandard:
		return pool.Unfit("a %s VM cannot use the reservation %q", o.terms(), o.Machine.Reservation)
	case len(o.zones()) == 0:
		return pool.Unfit("the reservation %q is in none of its zones", o.reservation())
	case container.Image == "" && strings.Contains(container.Command[0], "/") && !path.IsAbs(container.Command[0]):
		return pool.Unfit("command %q is a relative path. Give the one that it has in the VM's image", container.Command[0])
	}
	return nil
}

func (o order) terms() string {
	return map[ebb.Provisioning]string{
		ebb.ProvisionStandard: "on-demand", ebb.ProvisionSpot: "spot", ebb.ProvisionFlexStart: "flex-start",
	}[o.provisioning()]
}

// String is such as "spot g2-standard-12 with 1 NVIDIA_L4".
func (o order) String() string {
	if reservation := o.reservation(); namesReservation(reservation) {
		return fmt.Sprintf("%s in reservation %q", o.Machine, reservation)
	}
	return o.terms() + " " + o.Machine.String()
}

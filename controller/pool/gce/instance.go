package gce

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	startupScriptKey = "startup-script"
	// reservationKey is as Google's guides and gcloud have it. The API's definition leaves out "compute.".
	reservationKey = "compute.googleapis.com/reservation-name"
)

// blueprint is all that goes into the request for one VM.
type blueprint struct {
	order
	vm         vm
	controller string
	template   *compute.InstanceProperties // nil if the pool has none
	boot       boot
}

// instance returns the request. With a template, Google lays it over that as a JSON merge patch: a list replaces
// the template's, and a field that must not be inherited has to be sent as null or as its zero.
func (b blueprint) instance() *compute.Instance {
	instance := &compute.Instance{
		Name:                b.vm.Name,
		Description:         "A replica of " + string(b.Deployment) + ". Ebb made this VM and will delete it.",
		MachineType:         b.zonal("machineTypes", b.Machine.Type),
		GuestAccelerators:   b.accelerators(),
		Labels:              b.labels(),
		Metadata:            b.metadata(),
		Scheduling:          b.scheduling(),
		ReservationAffinity: b.reservationAffinity(),
		ForceSendFields:     []string{"GuestAccelerators"},
	}
	if wait := b.queueTimeout(b.vm.Asked); wait > 0 {
		instance.Params = &compute.InstanceParams{RequestValidForDuration: seconds(wait)}
	}
	if b.template == nil {
		b.addSettings(instance)
	}
	return instance
}

func (b blueprint) zonal(collection, name string) string {
	return fmt.Sprintf("zones/%s/%s/%s", b.vm.Zone, collection, name)
}

func seconds(d time.Duration) *compute.Duration {
	return &compute.Duration{Seconds: int64(math.Ceil(d.Seconds()))}
}

// accelerators leaves out the GPUs that come with the machine type.
func (b blueprint) accelerators() []*compute.AcceleratorConfig {
	if b.Machine.GPUs == 0 || (ebb.MachineSpec{MachineType: b.Machine.Type}).Machine().GPUs > 0 {
		return nil
	}
	name := strings.ToLower(strings.ReplaceAll(b.Machine.GPUType, "_", "-"))
	return []*compute.AcceleratorConfig{{AcceleratorType: b.zonal("acceleratorTypes", name), AcceleratorCount: int64(b.Machine.GPUs)}}
}

func (b blueprint) labels() map[string]string {
	labels := map[string]string{}
	if b.template != nil {
		maps.Copy(labels, b.template.Labels)
	}
	maps.Copy(labels, b.settings().Labels)
	labels[ControllerLabel], labels[PoolLabel], labels[ReplicaLabel] = b.controller, b.Pool, b.ID
	return labels
}

// metadata keeps the template's, and has the template's own startup script run before the agent.
func (b blueprint) metadata() *compute.Metadata {
	metadata, boot := &compute.Metadata{}, b.boot
	for _, item := range metadataOf(b.template) {
		if item.Key != startupScriptKey {
			metadata.Items = append(metadata.Items, item)
		} else if item.Value != nil {
			boot.Prelude = *item.Value
		}
	}
	metadata.Items = append(metadata.Items, &compute.MetadataItems{Key: startupScriptKey, Value: new(boot.script())})
	return metadata
}

func metadataOf(template *compute.InstanceProperties) []*compute.MetadataItems {
	if template == nil || template.Metadata == nil {
		return nil
	}
	return template.Metadata.Items
}

func (b blueprint) scheduling() *compute.Scheduling {
	s := &compute.Scheduling{
		ProvisioningModel:         string(b.provisioning()),
		MaxRunDuration:            seconds(b.runDuration(b.vm.Asked)),
		InstanceTerminationAction: "DELETE",
		AutomaticRestart:          new(false), // a replica is replaced, not restarted
		OnHostMaintenance:         "MIGRATE",
	}
	if b.Machine.GPUs > 0 || b.provisioning() != ebb.ProvisionStandard {
		s.OnHostMaintenance = "TERMINATE" // such VMs cannot migrate
	} else if b.template != nil {
		s.OnHostMaintenance = "" // nor can some others, and the template knows
	}
	if b.template != nil {
		s.NullFields = []string{"TerminationTime", "Preemptible", "OnInstanceStopAction"}
	}
	return s
}

func (b blueprint) reservationAffinity() *compute.ReservationAffinity {
	affinity := &compute.ReservationAffinity{}
	switch name := b.reservation(); name {
	case "":
		return nil
	case ebb.AnyReservation:
		affinity.ConsumeReservationType = "ANY_RESERVATION"
	case ebb.NoReservation:
		affinity.ConsumeReservationType = "NO_RESERVATION"
	default:
		return &compute.ReservationAffinity{
			ConsumeReservationType: "SPECIFIC_RESERVATION", Key: reservationKey, Values: []string{zoneInPath.ReplaceAllString(name, "/")},
		}
	}
	if b.template != nil {
		affinity.NullFields = []string{"Key", "Values"}
	}
	return affinity
}

// addSettings fills in what a template would have.
func (b blueprint) addSettings(instance *compute.Instance) {
	settings := b.settings()
	disk := &compute.AttachedDiskInitializeParams{
		SourceImage: qualify(settings.Project, "global/images", settings.Image),
		DiskSizeGb:  int64(cmp.Or(settings.DiskSizeGB, ebb.DefaultBootDiskGB)),
		Labels:      instance.Labels,
	}
	if settings.DiskType != "" {
		disk.DiskType = b.zonal("diskTypes", settings.DiskType)
	}
	instance.Disks = []*compute.AttachedDisk{{Boot: true, AutoDelete: true, InitializeParams: disk}}

	nic := &compute.NetworkInterface{Network: "global/networks/default"}
	if settings.Subnet != "" {
		nic = &compute.NetworkInterface{Subnetwork: qualify(settings.Project, "regions/"+ebb.ZoneRegion(b.vm.Zone)+"/subnetworks", settings.Subnet)}
	}
	if settings.ExternalIP {
		nic.AccessConfigs = []*compute.AccessConfig{{Type: "ONE_TO_ONE_NAT"}}
	}
	instance.NetworkInterfaces = []*compute.NetworkInterface{nic}

	if len(settings.NetworkTags) > 0 {
		instance.Tags = &compute.Tags{Items: settings.NetworkTags}
	}
	if settings.ServiceAccount != "" {
		// The widest scope leaves it to the account's roles what the VM may do.
		instance.ServiceAccounts = []*compute.ServiceAccount{{Email: settings.ServiceAccount, Scopes: []string{compute.CloudPlatformScope}}}
	}
}

// qualify turns a name, a path or a link, as the pool's validation admits them, into a path from "projects/" on.
func qualify(project, collection, resource string) string {
	if _, rest, found := strings.Cut(resource, "projects/"); found {
		return "projects/" + rest
	}
	return "projects/" + project + "/" + collection + "/" + resource
}

// checkTemplate refuses a template whose VMs would cost money after they are gone, or never finish starting up.
func checkTemplate(template *compute.InstanceTemplate) error {
	if template.Properties == nil {
		return pool.Unfit("instance template %q describes no VM", template.Name)
	}
	if slices.ContainsFunc(template.Properties.Disks, func(d *compute.AttachedDisk) bool { return d.Source == "" && !d.AutoDelete }) {
		return pool.Unfit("instance template %q would leave a disk behind for each VM. Set auto_delete on the disks that it creates", template.Name)
	}
	if slices.ContainsFunc(metadataOf(template.Properties), func(item *compute.MetadataItems) bool { return item.Key == startupScriptKey+"-url" }) {
		return pool.Unfit("instance template %q has a startup-script-url, which cannot be run before the agent. Use startup-script", template.Name)
	}
	return nil
}

package ebb

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Provisioning is how a VM is rented. The values are Compute Engine's provisioning models.
type Provisioning string

// The ways to rent a VM.
const (
	ProvisionStandard  Provisioning = "STANDARD"
	ProvisionSpot      Provisioning = "SPOT"
	ProvisionFlexStart Provisioning = "FLEX_START"
)

// The values of a reservation setting that name no reservation.
const (
	AnyReservation = "any"
	NoReservation  = "none"
)

// Compute Engine's limits on a VM's life.
const (
	MinVMRun      = 30 * time.Second
	MaxVMRun      = 120 * 24 * time.Hour
	MinFlexVMRun  = 10 * time.Minute
	MaxFlexVMRun  = 7 * 24 * time.Hour
	MinFlexVMWait = 90 * time.Second
	MaxFlexVMWait = 2 * time.Hour
)

// The defaults of a ComputeEnginePool.
const (
	DefaultVMRun         = MaxFlexVMRun
	DefaultReplaceBefore = time.Hour
	DefaultQueueTimeout  = 10 * time.Minute
	DefaultJoinTimeout   = 10 * time.Minute
	DefaultBootDiskGB    = 100
)

// VMLabelPrefix starts the labels by which a controller knows its VMs.
const VMLabelPrefix = "ebb-"

// ComputeEnginePool rents a Compute Engine VM for each replica.
type ComputeEnginePool struct {
	Project string   `json:"project"`
	Zones   []string `json:"zones"` // tried in order

	// A VM is made either from InstanceTemplate, or from Image and the settings that follow it.
	InstanceTemplate string   `json:"instance_template,omitempty"`
	Image            string   `json:"image,omitempty"`
	DiskSizeGB       int      `json:"disk_size_gb,omitempty"`
	DiskType         string   `json:"disk_type,omitempty"` // empty is the machine series' own default
	Subnet           string   `json:"subnet,omitempty"`    // empty is the default network
	ExternalIP       bool     `json:"external_ip,omitempty"`
	NetworkTags      []string `json:"network_tags,omitempty"`
	ServiceAccount   string   `json:"service_account,omitempty"` // empty gives the VM no cloud identity

	Labels Labels `json:"labels,omitempty"`

	// Provisioning is how hosts are rented for deployments that make no choice of their own. Empty is on demand.
	Provisioning Provisioning `json:"provisioning,omitempty" enum:"STANDARD,SPOT,FLEX_START"`
	// Reservation is for on-demand machines that name none. Empty leaves it to the template, or else takes any.
	Reservation string `json:"reservation,omitempty"`

	// MaxRunDuration is when Google deletes a VM whose deployment has no deadline, with or without a controller.
	MaxRunDuration Duration `json:"max_run_duration,omitempty"`
	ReplaceBefore  Duration `json:"replace_before,omitempty"` // how long before that its replacement is started
	QueueTimeout   Duration `json:"queue_timeout,omitempty"`  // how long a flex-start VM waits in one zone
	JoinTimeout    Duration `json:"join_timeout,omitempty"`   // how long a running VM's agent may take to join
}

func (p ComputeEnginePool) preemptible() bool {
	return p.Provisioning == ProvisionSpot || p.Provisioning == ProvisionFlexStart
}

// RunDuration returns how long a VM may run if its deployment has no deadline.
func (p ComputeEnginePool) RunDuration() time.Duration { return p.MaxRunDuration.Or(DefaultVMRun) }

// ReplacementLead returns how long before a VM's end its replacement is started.
func (p ComputeEnginePool) ReplacementLead() time.Duration {
	return p.ReplaceBefore.Or(min(DefaultReplaceBefore, p.RunDuration()/4))
}

// ZoneRegion returns the region that a zone is in.
func ZoneRegion(zone string) string { return zone[:max(strings.LastIndexByte(zone, '-'), 0)] }

const (
	cloudName    = `[a-z]([-a-z0-9]{0,61}[a-z0-9])?`
	cloudProject = `([-a-z0-9.]{1,63}:)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`
	// cloudPrefix admits the self_link of a resource of Google's own provider.
	cloudPrefix = `(https://(www|compute)\.googleapis\.com/compute/(v1|beta)/)?projects/` + cloudProject + `/`
)

var (
	projectForm  = newForm(cloudProject, "the ID of a Google Cloud project")
	zoneForm     = newForm(`[a-z]{1,30}-[a-z]{1,20}[0-9]{1,3}-[a-z][a-z0-9]{0,5}`, "a zone such as us-central1-a")
	templateForm = newForm(`(`+cloudPrefix+`(global|regions/`+cloudName+`)/instanceTemplates/)?`+cloudName+`(\?uniqueId=[0-9]{1,20})?`,
		"a template's name, or projects/PROJECT/global/instanceTemplates/NAME, or projects/PROJECT/regions/REGION/instanceTemplates/NAME")
	imageForm = newForm(`(`+cloudPrefix+`global/images/)?(family/)?`+cloudName,
		"an image's name, or projects/PROJECT/global/images/NAME, or projects/PROJECT/global/images/family/FAMILY")
	subnetForm = newForm(`(`+cloudPrefix+`regions/`+cloudName+`/subnetworks/)?`+cloudName,
		"a subnet's name, or projects/PROJECT/regions/REGION/subnetworks/NAME")
	diskTypeForm   = newForm(cloudName, "a disk type such as pd-balanced")
	tagForm        = newForm(cloudName, "a network tag: up to 63 lowercase letters, digits and hyphens, starting with a letter")
	accountForm    = newForm(`[-a-z0-9.]{1,100}@[-a-z0-9.]{1,150}\.gserviceaccount\.com`, "a service account's email address")
	labelKeyForm   = newForm(`[a-z][-_a-z0-9]{0,62}`, "a label's key: up to 63 lowercase letters, digits, hyphens and underscores, starting with a letter")
	labelValueForm = newForm(`[-_a-z0-9]{0,63}`, "a label's value: up to 63 lowercase letters, digits, hyphens and underscores")

	regionInPath = newPattern(`/regions/([^/]+)/`)
)

const (
	minBootDiskGB, maxBootDiskGB = 10, 65536
	maxNetworkTags               = 64
	maxVMLabels                  = 56 // Google allows 64, and the controller adds its own
)

func (p ComputeEnginePool) validate() (v Violations) {
	v.Check("project", projectForm.check(p.Project))
	if len(p.Zones) == 0 {
		v.Add("zones", "needs at least one zone")
	}
	for i, zone := range p.Zones {
		if err := zoneForm.check(zone); err != nil {
			v.Check(indexed("zones", i), err)
		} else if slices.Index(p.Zones, zone) < i {
			v.Add(indexed("zones", i), "%s is listed twice", zone)
		}
	}
	return slices.Concat(v, p.validateSource(), p.validateLabels(), p.validateTerms())
}

// validateSource checks what a VM is made from.
func (p ComputeEnginePool) validateSource() (v Violations) {
	v.Check("instance_template", templateForm.checkIfSet(p.InstanceTemplate))
	v.Check("image", imageForm.checkIfSet(p.Image))
	v.Check("disk_type", diskTypeForm.checkIfSet(p.DiskType))
	v.Check("subnet", subnetForm.checkIfSet(p.Subnet))
	v.Check("service_account", accountForm.checkIfSet(p.ServiceAccount))
	if p.DiskSizeGB != 0 {
		v.Check("disk_size_gb", checkRange(p.DiskSizeGB, minBootDiskGB, maxBootDiskGB))
	}
	v.Check("network_tags", checkCount(len(p.NetworkTags), maxNetworkTags))
	for i, tag := range p.NetworkTags {
		v.Check(indexed("network_tags", i), tagForm.check(tag))
	}
	p.checkRegion(&v, "instance_template", p.InstanceTemplate)
	p.checkRegion(&v, "subnet", p.Subnet)

	if p.InstanceTemplate == "" {
		if p.Image == "" {
			v.addGiven("image", "instance_template", "a VM needs either image or instance_template")
		}
		return v
	}
	given := map[string]bool{
		"image": p.Image != "", "disk_size_gb": p.DiskSizeGB != 0, "disk_type": p.DiskType != "", "subnet": p.Subnet != "",
		"external_ip": p.ExternalIP, "network_tags": len(p.NetworkTags) > 0, "service_account": p.ServiceAccount != "",
	}
	for _, field := range slices.Sorted(maps.Keys(given)) {
		if given[field] {
			v.addGiven(field, "instance_template", "cannot go with instance_template; set it in the template")
		}
	}
	return v
}

// checkRegion refuses a regional resource that one of the zones could not use.
func (p ComputeEnginePool) checkRegion(v *Violations, field, path string) {
	region := regionInPath.FindStringSubmatch(path)
	if region == nil {
		return
	}
	if i := slices.IndexFunc(p.Zones, func(zone string) bool { return ZoneRegion(zone) != region[1] }); i >= 0 {
		v.addGiven(field, "zones", "is in region %.63s, and zone %.63q is not. Declare a pool for each region", region[1], p.Zones[i])
	}
}

func (p ComputeEnginePool) validateLabels() (v Violations) {
	if v.tooMany("labels", len(p.Labels), maxVMLabels) {
		return v
	}
	for _, key := range slices.Sorted(maps.Keys(p.Labels)) {
		v.Check("labels", labelKeyForm.check(key))
		v.Check("labels", labelValueForm.check(p.Labels[key]))
		if strings.HasPrefix(key, VMLabelPrefix) {
			v.Add("labels", "%.80q: keys that start with %s are the controller's own", key, VMLabelPrefix)
		}
	}
	return v
}

// validateTerms checks how a VM is rented, and for how long.
func (p ComputeEnginePool) validateTerms() (v Violations) {
	shortest, longest := MinVMRun, MaxVMRun
	switch p.Provisioning {
	case "", ProvisionStandard, ProvisionSpot:
	case ProvisionFlexStart:
		shortest, longest = MinFlexVMRun, MaxFlexVMRun
	default:
		v.Add("provisioning", "%.40q is not %s, %s or %s", p.Provisioning, ProvisionStandard, ProvisionSpot, ProvisionFlexStart)
	}
	v.Check("reservation", checkReservation(p.Reservation))
	if p.preemptible() && p.Reservation != "" && p.Reservation != NoReservation {
		v.addGiven("reservation", "provisioning", "%s VMs cannot use a reservation", p.Provisioning)
	}
	v.Check("max_run_duration", checkDurationIfSet(p.MaxRunDuration, shortest, longest))
	v.Check("queue_timeout", checkDurationIfSet(p.QueueTimeout, MinFlexVMWait, MaxFlexVMWait))
	v.Check("join_timeout", p.JoinTimeout.checkAtMost(time.Hour))
	// With a longer lead, a replacement would be due for replacement before the VM that it replaces has ended.
	if half := p.RunDuration() / 2; half > 0 && (p.ReplaceBefore < 0 || p.ReplaceBefore.Std() > half) {
		v.addGiven("replace_before", "max_run_duration", "must be positive and at most half of max_run_duration (%s), not %s", Duration(half), p.ReplaceBefore)
	}
	return v
}

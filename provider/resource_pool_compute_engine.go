package provider

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type computeEnginePoolState struct {
	Project          string               `tfsdk:"project"`
	Zones            []string             `tfsdk:"zones"`
	InstanceTemplate string               `tfsdk:"instance_template"`
	Image            string               `tfsdk:"image"`
	DiskSizeGB       int                  `tfsdk:"disk_size_gb"`
	DiskType         string               `tfsdk:"disk_type"`
	Subnet           string               `tfsdk:"subnet"`
	ExternalIP       bool                 `tfsdk:"external_ip"`
	NetworkTags      []string             `tfsdk:"network_tags"`
	ServiceAccount   string               `tfsdk:"service_account"`
	Labels           ebb.Labels           `tfsdk:"labels"`
	Provisioning     ebb.Provisioning     `tfsdk:"provisioning"`
	Reservation      string               `tfsdk:"reservation"`
	MaxRunDuration   timetypes.GoDuration `tfsdk:"max_run_duration"`
	ReplaceBefore    timetypes.GoDuration `tfsdk:"replace_before"`
	QueueTimeout     timetypes.GoDuration `tfsdk:"queue_timeout"`
	JoinTimeout      timetypes.GoDuration `tfsdk:"join_timeout"`
}

func computeEnginePoolAttribute() schema.SingleNestedAttribute {
	zones := optionalStrings("Zones, tried in order. One that is out of stock or quota is left alone for a while.")
	zones.Optional, zones.Required = false, true
	return optionalObject("Rents a Compute Engine VM for each replica, of the deployment's machine type. "+
		"The credentials are the controller's own. This kind of pool has been tested against a fake of the API, and not against Google.", attributes{
		"project": requiredString("The ID of the Google Cloud project that the VMs are in."),
		"zones":   zones,
		"instance_template": optionalString("A global or regional instance template, by name or path. " +
			"It takes the place of `image`, `disk_size_gb`, `disk_type`, `subnet`, `external_ip`, `network_tags` and `service_account`."),
		"image":           optionalString("The boot image, by name or path. It needs `curl`, and whatever the models need: the NVIDIA driver, Docker."),
		"disk_size_gb":    optionalCount(fmt.Sprintf("The boot disk's size. Defaults to %d.", ebb.DefaultBootDiskGB)),
		"disk_type":       optionalString("The boot disk's type. Defaults to Google's choice for the machine series."),
		"subnet":          optionalString("A subnet, by name or path. A name is looked up in each zone's region. Defaults to the default network."),
		"external_ip":     optionalBool("Gives each VM an external address for its outgoing traffic. Defaults to false."),
		"network_tags":    optionalStrings("Tags for firewall rules."),
		"service_account": optionalString("The email address of the VMs' service account, which every model in the pool can use. Defaults to no identity."),
		"labels":          optionalMap(types.StringType, "Labels for the VMs. Keys that start with `"+ebb.VMLabelPrefix+"` are the controller's own."),
		"provisioning": optionalString(fmt.Sprintf("`%s` (on demand, the default), `%s` or `%s`, for deployments that set neither `spot` nor `flex_start`.",
			ebb.ProvisionStandard, ebb.ProvisionSpot, ebb.ProvisionFlexStart)),
		"reservation": optionalString("`any`, `none` or a reservation's name, for on-demand machines that name none. Defaults to the template's choice, or `any`."),
		"max_run_duration": optionalPeriod(fmt.Sprintf("How long a VM runs before Google deletes it, even if the controller is dead. "+
			"A deployment's `flex_start` deadline takes its place. Defaults to `%s`.", ebb.Duration(ebb.DefaultVMRun))),
		"replace_before": optionalPeriod(fmt.Sprintf("How long before `max_run_duration` ends a VM its replacement is started. "+
			"Defaults to `%s`, or a quarter of `max_run_duration` if that is less.", ebb.Duration(ebb.DefaultReplaceBefore))),
		"queue_timeout": optionalPeriod(fmt.Sprintf("How long a flex-start VM waits for capacity in one zone, from `%s` to `%s`. Defaults to `%s`.",
			ebb.Duration(ebb.MinFlexVMWait), ebb.Duration(ebb.MaxFlexVMWait), ebb.Duration(ebb.DefaultQueueTimeout))),
		"join_timeout": optionalPeriod(fmt.Sprintf("How long a running VM's agent may take to join before the VM is deleted. Defaults to `%s`.",
			ebb.Duration(ebb.DefaultJoinTimeout))),
	})
}

func (p computeEnginePoolState) toAPI() ebb.ComputeEnginePool {
	return ebb.ComputeEnginePool{
		Project: p.Project, Zones: p.Zones, InstanceTemplate: p.InstanceTemplate,
		Image: p.Image, DiskSizeGB: p.DiskSizeGB, DiskType: p.DiskType,
		Subnet: p.Subnet, ExternalIP: p.ExternalIP, NetworkTags: p.NetworkTags, ServiceAccount: p.ServiceAccount,
		Labels: p.Labels, Provisioning: p.Provisioning, Reservation: p.Reservation,
		MaxRunDuration: toDuration(p.MaxRunDuration), ReplaceBefore: toDuration(p.ReplaceBefore),
		QueueTimeout: toDuration(p.QueueTimeout), JoinTimeout: toDuration(p.JoinTimeout),
	}
}

func computeEnginePoolFromAPI(p ebb.ComputeEnginePool) computeEnginePoolState {
	return computeEnginePoolState{
		Project: p.Project, Zones: p.Zones, InstanceTemplate: p.InstanceTemplate,
		Image: p.Image, DiskSizeGB: p.DiskSizeGB, DiskType: p.DiskType,
		Subnet: p.Subnet, ExternalIP: p.ExternalIP, NetworkTags: p.NetworkTags, ServiceAccount: p.ServiceAccount,
		Labels: p.Labels, Provisioning: p.Provisioning, Reservation: p.Reservation,
		MaxRunDuration: fromDuration(p.MaxRunDuration), ReplaceBefore: fromDuration(p.ReplaceBefore),
		QueueTimeout: fromDuration(p.QueueTimeout), JoinTimeout: fromDuration(p.JoinTimeout),
	}
}

package provider

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type kubernetesPoolState struct {
	Kubeconfig       string               `tfsdk:"kubeconfig"`
	Context          string               `tfsdk:"context"`
	Namespace        string               `tfsdk:"namespace"`
	EbbImage         string               `tfsdk:"ebb_image"`
	NodeSelector     ebb.Labels           `tfsdk:"node_selector"`
	NodeLabels       *nodeLabelsState     `tfsdk:"node_labels"`
	Tolerations      []tolerationState    `tfsdk:"tolerations"`
	ServiceAccount   string               `tfsdk:"service_account"`
	MountToken       bool                 `tfsdk:"mount_token"`
	ImagePullSecrets []string             `tfsdk:"image_pull_secrets"`
	ArtifactSecret   string               `tfsdk:"artifact_secret"`
	VolumeClaims     map[string]string    `tfsdk:"volume_claims"`
	Labels           ebb.Labels           `tfsdk:"labels"`
	Annotations      ebb.Labels           `tfsdk:"annotations"`
	PriorityClass    string               `tfsdk:"priority_class"`
	RuntimeClass     string               `tfsdk:"runtime_class"`
	RequestPercent   int                  `tfsdk:"request_percent"`
	PendingTimeout   timetypes.GoDuration `tfsdk:"pending_timeout"`
	DrainTimeout     timetypes.GoDuration `tfsdk:"drain_timeout"`
	DCGMExporter     *dcgmExporterState   `tfsdk:"dcgm_exporter"`
}

type nodeLabelsState struct {
	Accelerator       string            `tfsdk:"accelerator"`
	AcceleratorValues map[string]string `tfsdk:"accelerator_values"`
	Spot              ebb.Labels        `tfsdk:"spot"`
	FlexStart         ebb.Labels        `tfsdk:"flex_start"`
}

type tolerationState struct {
	Key      string               `tfsdk:"key"`
	Value    string               `tfsdk:"value"`
	Effect   string               `tfsdk:"effect"`
	Duration timetypes.GoDuration `tfsdk:"duration"`
}

type dcgmExporterState struct {
	Namespace string     `tfsdk:"namespace"`
	Labels    ebb.Labels `tfsdk:"labels"`
	Port      int        `tfsdk:"port"`
}

func kubernetesPoolAttribute() schema.SingleNestedAttribute {
	exporterLabels := optionalMap(types.StringType, "Labels of the exporter's Pods.")
	exporterLabels.Optional, exporterLabels.Required = false, true
	return optionalObject("Runs each replica as a Pod, on Kubernetes 1.29 or later. Controllers and gateways must be able to reach Pod addresses.", attributes{
		"kubeconfig": optionalString("The absolute path of a kubeconfig file on the controller's machine. Defaults to the cluster that the controller runs in."),
		"context":    optionalString("A context in that file. Defaults to its current one."),
		"namespace":  requiredString("The namespace of the Pods, which must exist."),
		"ebb_image":  requiredString("An image whose entrypoint is `ebb`. In each Pod it fetches the artifact and runs beside the server."),

		"node_selector": optionalMap(types.StringType, "Labels that every Pod's node must have."),
		"node_labels": optionalObject("How the cluster labels its nodes. Defaults to GKE's labels. "+
			"Setting it replaces them all, so `node_labels = {}` leaves the choice to `node_selector` and the scheduler.", attributes{
			"accelerator": optionalString("The key of the label that holds a node's GPU model, such as `nvidia.com/gpu.product`."),
			"accelerator_values": optionalMap(types.StringType, "That label's value for each accelerator type. Defaults to the spelling `nvidia-l4`.",
				spelling(ebb.AcceleratorName)),
			"spot":       optionalMap(types.StringType, "The labels of spot nodes."),
			"flex_start": optionalMap(types.StringType, "The labels of flex-start nodes."),
		}),
		"tolerations": schema.ListNestedAttribute{
			Optional: true, MarkdownDescription: "Taints that the Pods tolerate, beside those of accelerator, spot and flex-start nodes.",
			NestedObject: schema.NestedAttributeObject{Attributes: attributes{
				"key":      requiredString("The taint's key."),
				"value":    optionalString("The taint's value. Defaults to any."),
				"effect":   optionalString("`NoSchedule`, `PreferNoSchedule` or `NoExecute`. Defaults to any."),
				"duration": optionalPeriod("How long a Pod stays on a node that gets this `NoExecute` taint. Defaults to for ever."),
			}},
		},

		"service_account":    optionalString("The Pods' ServiceAccount, whose cloud identity every model in the pool can use. Defaults to `default`."),
		"mount_token":        optionalBool("Mounts that account's token for the Kubernetes API. Defaults to false."),
		"image_pull_secrets": optionalStrings("Secrets in the namespace with credentials for registries."),
		"artifact_secret": optionalString("A Secret in the namespace whose keys, such as `HF_TOKEN`, are the environment of the artifact's download. " +
			"The model server does not get them."),
		"volume_claims": optionalMap(types.StringType, "PersistentVolumeClaims in the namespace, and the folder at which each is mounted read-only. "+
			"A `file://` artifact must be in one of them."),

		"labels":         optionalMap(types.StringType, "Labels for the Pods. Keys that start with `"+ebb.PodLabelPrefix+"` are the controller's own."),
		"annotations":    optionalMap(types.StringType, "Annotations for the Pods."),
		"priority_class": optionalString("The Pods' PriorityClass."),
		"runtime_class":  optionalString("The Pods' RuntimeClass, such as `nvidia`."),
		"request_percent": optionalCount(fmt.Sprintf("How much of the machine type's CPU and memory a Pod requests; its limits are all of both. "+
			"Defaults to 100, or to %d for Google's machine types with accelerators, so that a Pod fits a node of its own type.", ebb.DefaultAcceleratorRequest)),
		"pending_timeout": optionalPeriod(fmt.Sprintf("How long a Pod may wait for a node before the next pool is tried. Defaults to `%s`.",
			ebb.Duration(ebb.DefaultPendingTimeout))),
		"drain_timeout": optionalPeriod(fmt.Sprintf("How long an evicted Pod may take to be replaced and drained before its server gets SIGTERM. "+
			"Defaults to `%s`.", ebb.Duration(ebb.DefaultDrainTimeout))),
		"dcgm_exporter": optionalObject("Finds the dcgm-exporter on each replica's node, from which both GPU metrics are read.", attributes{
			"namespace": requiredString("The namespace of the exporter's Pods."),
			"labels":    exporterLabels,
			"port":      optionalCount(fmt.Sprintf("Defaults to %d.", ebb.DefaultDCGMPort)),
		}),
	})
}

func (p kubernetesPoolState) toAPI() ebb.KubernetesPool {
	return ebb.KubernetesPool{
		Cluster: ebb.Cluster{Kubeconfig: p.Kubeconfig, Context: p.Context, Namespace: p.Namespace}, EbbImage: p.EbbImage,
		NodeSelector: p.NodeSelector, NodeLabels: (*ebb.NodeLabels)(p.NodeLabels),
		Tolerations: convertAll(p.Tolerations, func(t tolerationState) ebb.Toleration {
			return ebb.Toleration{Key: t.Key, Value: t.Value, Effect: t.Effect, Duration: toDuration(t.Duration)}
		}),
		ServiceAccount: p.ServiceAccount, MountToken: p.MountToken, ImagePullSecrets: p.ImagePullSecrets,
		ArtifactSecret: p.ArtifactSecret, VolumeClaims: p.VolumeClaims,
		Labels: p.Labels, Annotations: p.Annotations, PriorityClass: p.PriorityClass, RuntimeClass: p.RuntimeClass,
		RequestPercent: p.RequestPercent, PendingTimeout: toDuration(p.PendingTimeout), DrainTimeout: toDuration(p.DrainTimeout),
		DCGMExporter: (*ebb.DCGMExporter)(p.DCGMExporter),
	}
}

func kubernetesPoolFromAPI(p ebb.KubernetesPool) kubernetesPoolState {
	return kubernetesPoolState{
		Kubeconfig: p.Kubeconfig, Context: p.Context, Namespace: p.Namespace, EbbImage: p.EbbImage,
		NodeSelector: p.NodeSelector, NodeLabels: (*nodeLabelsState)(p.NodeLabels),
		Tolerations: convertAll(p.Tolerations, func(t ebb.Toleration) tolerationState {
			return tolerationState{Key: t.Key, Value: t.Value, Effect: t.Effect, Duration: fromDuration(t.Duration)}
		}),
		ServiceAccount: p.ServiceAccount, MountToken: p.MountToken, ImagePullSecrets: p.ImagePullSecrets,
		ArtifactSecret: p.ArtifactSecret, VolumeClaims: p.VolumeClaims,
		Labels: p.Labels, Annotations: p.Annotations, PriorityClass: p.PriorityClass, RuntimeClass: p.RuntimeClass,
		RequestPercent: p.RequestPercent, PendingTimeout: fromDuration(p.PendingTimeout), DrainTimeout: fromDuration(p.DrainTimeout),
		DCGMExporter: (*dcgmExporterState)(p.DCGMExporter),
	}
}

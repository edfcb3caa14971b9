package ebb

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// The defaults of a KubernetesPool.
const (
	DefaultPendingTimeout = 10 * time.Minute
	DefaultDrainTimeout   = 2 * time.Minute
	DefaultDCGMPort       = 9400
	// DefaultAcceleratorRequest is the RequestPercent of Google's machine types with accelerators.
	DefaultAcceleratorRequest = 75
)

// PodLabelPrefix starts the labels and annotations by which a controller knows its Pods.
const PodLabelPrefix = "ebb-serving/"

// Cluster is a namespace in a Kubernetes cluster.
type Cluster struct {
	Kubeconfig string `json:"kubeconfig,omitempty"` // a file of the controller's; empty is the cluster that it runs in
	Context    string `json:"context,omitempty"`    // empty is the file's current one
	Namespace  string `json:"namespace"`
}

// KubernetesPool runs each replica as a Pod.
type KubernetesPool struct {
	Cluster
	// EbbImage has ebb as its entrypoint. It fetches each Pod's artifact, and runs beside its server.
	EbbImage string `json:"ebb_image"`

	NodeSelector Labels       `json:"node_selector,omitempty"`
	NodeLabels   *NodeLabels  `json:"node_labels,omitempty"` // nil is GKE's
	Tolerations  []Toleration `json:"tolerations,omitempty"`

	ServiceAccount   string   `json:"service_account,omitempty"`
	MountToken       bool     `json:"mount_token,omitempty"`
	ImagePullSecrets []string `json:"image_pull_secrets,omitempty"`
	ArtifactSecret   string   `json:"artifact_secret,omitempty"` // its keys are the download's environment
	// VolumeClaims says where each of these PersistentVolumeClaims is mounted, read-only.
	VolumeClaims map[string]string `json:"volume_claims,omitempty"`

	Labels        Labels `json:"labels,omitempty"`
	Annotations   Labels `json:"annotations,omitempty"`
	PriorityClass string `json:"priority_class,omitempty"`
	RuntimeClass  string `json:"runtime_class,omitempty"`

	RequestPercent int           `json:"request_percent,omitempty"` // of the machine's CPU and memory, which are the limits
	PendingTimeout Duration      `json:"pending_timeout,omitempty"` // how long a Pod may wait for a node
	DrainTimeout   Duration      `json:"drain_timeout,omitempty"`   // how long an evicted Pod's SIGTERM may be held back
	DCGMExporter   *DCGMExporter `json:"dcgm_exporter,omitempty"`
}

// NodeLabels says how a cluster labels its nodes. What it leaves out selects no node and rules none out.
type NodeLabels struct {
	Accelerator string `json:"accelerator,omitempty"` // the key whose value is a node's GPU model
	// AcceleratorValues is that value for each accelerator type. One that is not listed is spelled as nvidia-l4 is.
	AcceleratorValues map[string]string `json:"accelerator_values,omitempty"`
	Spot              Labels            `json:"spot,omitempty"`
	FlexStart         Labels            `json:"flex_start,omitempty"`
}

// AcceleratorValue returns the value of the Accelerator label on nodes with this type of GPU.
func (n NodeLabels) AcceleratorValue(gpuType string) string {
	for written, value := range n.AcceleratorValues {
		if AcceleratorName(written) == gpuType {
			return value
		}
	}
	return strings.ToLower(strings.ReplaceAll(gpuType, "_", "-"))
}

// Toleration lets a Pod onto nodes with a taint.
type Toleration struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`  // empty is any
	Effect string `json:"effect,omitempty"` // empty is any
	// Duration is how long a Pod stays on a node that gets a NoExecute taint. Zero is for ever.
	Duration Duration `json:"duration,omitempty"`
}

// DCGMExporter finds the Pods of dcgm-exporter's DaemonSet.
type DCGMExporter struct {
	Namespace string `json:"namespace"`
	Labels    Labels `json:"labels"`
	Port      int    `json:"port,omitempty"`
}

// Cluster returns where the pool's Pods are, or nil if it has none.
func (p Pool) Cluster() *Cluster {
	if p.Kubernetes == nil {
		return nil
	}
	return new(p.Kubernetes.Cluster)
}

// RequestShare returns how much of a machine's CPU and memory its Pod requests. Google's machine types with
// accelerators are whole nodes, on which a Pod that asked for everything would never fit beside the system's.
func (p KubernetesPool) RequestShare(m Machine) float64 {
	percent := 100
	if m.GPUs > 0 && !m.custom() {
		percent = DefaultAcceleratorRequest
	}
	return float64(cmp.Or(p.RequestPercent, percent)) / 100
}

const (
	dnsLabel  = `[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`
	dnsName   = dnsLabel + `(\.` + dnsLabel + `){0,9}`
	labelWord = `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?`

	maxPendingTimeout = 24 * time.Hour
	maxDrainTimeout   = time.Hour
)

var (
	namespaceForm = newForm(dnsLabel, "a namespace: up to 63 lowercase letters, digits and hyphens")
	objectForm    = newForm(dnsName, "the name of a Kubernetes object: lowercase letters, digits, hyphens and dots")
	kubeKeyForm   = newForm(`(`+dnsName+`/)?`+labelWord, "a Kubernetes key such as team or example.com/team")
	kubeValueForm = newForm(`(`+labelWord+`)?`, "a Kubernetes label's value: up to 63 letters, digits, hyphens, underscores and dots")
	ebbImageForm  = newForm(`[A-Za-z0-9][-A-Za-z0-9_.:/@]{0,511}`, "an image such as registry.example.com/ebb:0.1.0")
	effectForm    = newForm(`NoSchedule|PreferNoSchedule|NoExecute`, "NoSchedule, PreferNoSchedule or NoExecute")
)

func (c Cluster) validate() (v Violations) {
	v.Check("namespace", namespaceForm.check(c.Namespace))
	if c.Kubeconfig != "" && (!path.IsAbs(c.Kubeconfig) || strings.ContainsAny(c.Kubeconfig, "\x00\n")) {
		// It is not repeated, as it may be the file's content, with a key in it.
		v.Add("kubeconfig", "must be the absolute path of a file on the controller's machine; in Terraform, use pathexpand()")
	}
	if c.Context != "" && c.Kubeconfig == "" {
		v.addGiven("context", "kubeconfig", "needs kubeconfig")
	}
	return v
}

func (p KubernetesPool) validate() Violations {
	v := p.Cluster.validate()
	v.Check("ebb_image", ebbImageForm.check(p.EbbImage))
	v.Check("node_selector", checkKubeLabels(p.NodeSelector))
	if p.NodeLabels != nil {
		v.Nest("node_labels", p.NodeLabels.validate())
	}
	for i, t := range p.Tolerations {
		v.Nest(indexed("tolerations", i), t.validate())
	}
	v.Check("service_account", objectForm.checkIfSet(p.ServiceAccount))
	for i, secret := range p.ImagePullSecrets {
		v.Check(indexed("image_pull_secrets", i), objectForm.check(secret))
	}
	v.Check("artifact_secret", objectForm.checkIfSet(p.ArtifactSecret))
	v.Nest("volume_claims", checkClaims(p.VolumeClaims))
	v.Check("labels", checkKubeLabels(p.Labels))
	for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
		v.Check("annotations", kubeKeyForm.check(key))
	}
	v.Nest("labels", checkUnreserved(p.Labels))
	v.Nest("annotations", checkUnreserved(p.Annotations))
	v.Check("priority_class", objectForm.checkIfSet(p.PriorityClass))
	v.Check("runtime_class", objectForm.checkIfSet(p.RuntimeClass))
	v.Check("request_percent", checkRange(cmp.Or(p.RequestPercent, 1), 1, 100))
	v.Check("pending_timeout", p.PendingTimeout.checkAtMost(maxPendingTimeout))
	v.Check("drain_timeout", p.DrainTimeout.checkAtMost(maxDrainTimeout))
	if p.DCGMExporter != nil {
		v.Nest("dcgm_exporter", p.DCGMExporter.validate())
	}
	return v
}

func (n NodeLabels) validate() (v Violations) {
	v.Check("accelerator", kubeKeyForm.checkIfSet(n.Accelerator))
	if len(n.AcceleratorValues) > 0 && n.Accelerator == "" {
		v.addGiven("accelerator_values", "accelerator", "needs accelerator, the label's key")
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(n.AcceleratorValues)) {
		v.Check("accelerator_values", cmp.Or(checkAcceleratorName(name), kubeValueForm.check(n.AcceleratorValues[name])))
		if seen[AcceleratorName(name)] {
			v.Add("accelerator_values", "%s is listed twice", AcceleratorName(name))
		}
		seen[AcceleratorName(name)] = true
	}
	v.Check("spot", checkKubeLabels(n.Spot))
	v.Check("flex_start", checkKubeLabels(n.FlexStart))
	return v
}

func (t Toleration) validate() (v Violations) {
	v.Check("key", kubeKeyForm.check(t.Key))
	v.Check("value", kubeValueForm.check(t.Value))
	v.Check("effect", effectForm.checkIfSet(t.Effect))
	v.Check("duration", t.Duration.checkAtMost(maxPendingTimeout))
	if t.Duration != 0 && t.Effect != "NoExecute" {
		v.addGiven("duration", "effect", "needs the effect NoExecute")
	}
	return v
}

func (e DCGMExporter) validate() (v Violations) {
	v.Check("namespace", namespaceForm.check(e.Namespace))
	v.Check("labels", checkKubeLabels(e.Labels))
	if len(e.Labels) == 0 {
		v.Add("labels", `needs at least one label of the exporter's Pods, such as app = "nvidia-dcgm-exporter"`)
	}
	v.Check("port", checkRange(cmp.Or(e.Port, DefaultDCGMPort), 1, 65535))
	return v
}

func checkKubeLabels(labels Labels) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if err := cmp.Or(kubeKeyForm.check(key), kubeValueForm.check(labels[key])); err != nil {
			return err
		}
	}
	return nil
}

func checkUnreserved(labels Labels) (v Violations) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if strings.HasPrefix(key, PodLabelPrefix) {
			v.Add("", "%.80q: keys that start with %s are the controller's own", key, PodLabelPrefix)
		}
	}
	return v
}

func checkClaims(claims map[string]string) (v Violations) {
	taken := map[string]bool{}
	for _, claim := range slices.Sorted(maps.Keys(claims)) {
		v.Check("", objectForm.check(claim))
		switch dir := path.Clean(claims[claim]); {
		case !path.IsAbs(dir) || dir == "/" || strings.ContainsAny(dir, ":\x00"):
			v.Add("", "%.200q is not a folder such as /mnt/weights", claims[claim])
		case taken[dir]:
			v.Add("", "two claims are mounted at %.200q", dir)
		default:
			taken[dir] = true
		}
	}
	return v
}

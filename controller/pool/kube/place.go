package kube

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const gke = "cloud.google.com/"

// lostAfter is how long a Pod stays on a node that has stopped answering. Kubernetes would wait five minutes.
const lostAfter = time.Minute

func (p plan) accelerator() core.ResourceName {
	if p.Machine.HasTPU() {
		return "google.com/tpu"
	}
	return "nvidia.com/gpu"
}

func (p plan) nodeLabels() ebb.NodeLabels {
	if own := p.settings.NodeLabels; own != nil {
		return *own
	}
	labels := ebb.NodeLabels{
		Accelerator: gke + "gke-accelerator", Spot: ebb.Labels{gke + "gke-spot": "true"}, FlexStart: ebb.Labels{gke + "gke-flex-start": "true"},
	}
	if p.Machine.HasTPU() {
		labels.Accelerator = gke + "gke-tpu-accelerator"
		labels.AcceleratorValues = map[string]string{ebb.TPUV5e: "tpu-v5-lite-podslice", ebb.TPUV5p: "tpu-v5p-slice", ebb.TPUV6e: "tpu-v6e-slice"}
	}
	return labels
}

// hardware returns the labels of the nodes that have the machine.
func (p plan) hardware() ebb.Labels {
	wanted, labels := ebb.Labels{}, p.nodeLabels()
	if p.Machine.GPUs > 0 && labels.Accelerator != "" {
		wanted[labels.Accelerator] = labels.AcceleratorValue(p.Machine.GPUType)
	}
	if p.settings.NodeLabels != nil {
		return wanted
	}
	if p.Machine.HasTPU() {
		wanted[gke+"gke-tpu-topology"] = p.Machine.TPUTopology
	}
	if name := p.Machine.Reservation; p.Machine.Reserved() && name != ebb.AnyReservation {
		wanted[gke+"reservation-affinity"], wanted[gke+"reservation-name"] = "specific", path.Base(name)
		if parts := strings.Split(name, "/"); len(parts) > 1 {
			wanted[gke+"reservation-project"] = parts[1]
		}
	}
	return wanted
}

// place says which nodes the Pod may run on. If there are none, that tells the cluster's autoscaler what to rent.
func (p plan) place(pod *core.PodSpec) {
	labels, rental := p.nodeLabels(), ebb.Labels{}
	switch {
	case !p.Deadline.IsZero():
		rental = labels.FlexStart
	case p.Spot:
		rental = labels.Spot
	}
	pod.NodeSelector = merge(p.hardware(), rental, p.settings.NodeSelector)

	// A replica that did not ask for a node that can be taken away does not get one by chance.
	var avoid []core.NodeSelectorRequirement
	for _, kind := range []ebb.Labels{labels.Spot, labels.FlexStart} {
		for _, key := range slices.Sorted(maps.Keys(kind)) {
			if _, chosen := pod.NodeSelector[key]; !chosen && len(rental) == 0 {
				avoid = append(avoid, core.NodeSelectorRequirement{Key: key, Operator: core.NodeSelectorOpNotIn, Values: []string{kind[key]}})
			}
		}
	}
	if len(avoid) > 0 {
		pod.Affinity = &core.Affinity{NodeAffinity: &core.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &core.NodeSelector{NodeSelectorTerms: []core.NodeSelectorTerm{{MatchExpressions: avoid}}},
		}}
	}

	tolerations := slices.Clone(p.settings.Tolerations)
	tolerate := func(t ebb.Toleration) {
		if !slices.ContainsFunc(p.settings.Tolerations, func(own ebb.Toleration) bool { return own.Key == t.Key }) {
			tolerations = append(tolerations, t)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(rental)) {
		tolerate(ebb.Toleration{Key: key, Effect: string(core.TaintEffectNoSchedule)})
	}
	if p.Machine.GPUs > 0 {
		tolerate(ebb.Toleration{Key: string(p.accelerator()), Effect: string(core.TaintEffectNoSchedule)})
	}
	for _, key := range []string{core.TaintNodeNotReady, core.TaintNodeUnreachable} {
		tolerate(ebb.Toleration{Key: key, Effect: string(core.TaintEffectNoExecute), Duration: ebb.Duration(lostAfter)})
	}
	for _, t := range tolerations {
		pod.Tolerations = append(pod.Tolerations, toleration(t))
	}
}

func toleration(t ebb.Toleration) core.Toleration {
	out := core.Toleration{Key: t.Key, Operator: core.TolerationOpEqual, Value: t.Value, Effect: core.TaintEffect(t.Effect)}
	if t.Value == "" {
		out.Operator = core.TolerationOpExists
	}
	if t.Duration > 0 {
		out.TolerationSeconds = new(seconds(t.Duration.Std()))
	}
	return out
}

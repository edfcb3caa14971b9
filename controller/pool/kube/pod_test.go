package kube

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func order(machine ebb.MachineSpec, change func(*pool.Spec, *ebb.KubernetesPool)) pool.Spec {
	spec := pooltest.Spec("a", ebb.Container{Image: "server"})
	spec.Machine, spec.Settings.Kubernetes = machine.Machine(), &ebb.KubernetesPool{EbbImage: "ebb"}
	if change != nil {
		change(&spec, spec.Settings.Kubernetes)
	}
	return spec
}

func build(t *testing.T, spec pool.Spec) *core.Pod {
	t.Helper()
	pod, err := newPod("ebb-i-a", "i", spec)
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

// nodes describes where a Pod may run, without GKE's prefix.
func nodes(pod core.PodSpec) string {
	words := []string{labels.Set(pod.NodeSelector).String()}
	if pod.Affinity != nil {
		for _, rule := range pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions {
			words = append(words, fmt.Sprintf("%s %s %s", rule.Key, rule.Operator, rule.Values))
		}
	}
	for _, t := range pod.Tolerations {
		if t.Effect != core.TaintEffectNoExecute {
			words = append(words, "~"+t.Key)
		}
	}
	return strings.ReplaceAll(strings.TrimSpace(strings.Join(words, " ")), gke, "")
}

func TestMachineAndRentalChooseTheNodes(t *testing.T) {
	type settings = ebb.KubernetesPool
	const onDemand = "gke-spot NotIn [true] gke-flex-start NotIn [true]"
	l4, tpu := ebb.MachineSpec{MachineType: "g2-standard-8"}, ebb.MachineSpec{MachineType: "ct6e-standard-8t"}
	reserved := ebb.MachineSpec{Reservation: "projects/p/reservations/r"}
	for want, spec := range map[string]pool.Spec{
		onDemand: order(ebb.MachineSpec{}, nil),
		"gke-accelerator=nvidia-l4 " + onDemand + " ~nvidia.com/gpu":        order(l4, nil),
		"gke-accelerator=nvidia-l4,gke-spot=true ~gke-spot ~nvidia.com/gpu": order(l4, func(s *pool.Spec, _ *settings) { s.Spot = true }),
		"gke-flex-start=true ~gke-flex-start": order(ebb.MachineSpec{}, func(s *pool.Spec, _ *settings) {
			s.Deadline = time.Now().Add(time.Hour)
		}),
		"gke-spot=true gke-flex-start NotIn [true]": order(ebb.MachineSpec{}, func(_ *pool.Spec, p *settings) {
			p.NodeSelector = ebb.Labels{gke + "gke-spot": "true"}
		}),
		"gke-tpu-accelerator=tpu-v6e-slice,gke-tpu-topology=2x4 " + onDemand + " ~google.com/tpu": order(tpu, nil),
		"reservation-affinity=specific,reservation-name=r,reservation-project=p " + onDemand:      order(reserved, nil),
		"~nvidia.com/gpu": order(l4, func(s *pool.Spec, p *settings) { s.Spot, p.NodeLabels = true, &ebb.NodeLabels{} }),
		"gpu=L4 capacity NotIn [spot] ~team ~nvidia.com/gpu": order(l4, func(_ *pool.Spec, p *settings) {
			p.NodeLabels = &ebb.NodeLabels{Accelerator: "gpu", AcceleratorValues: map[string]string{"nvidia-l4": "L4"}, Spot: ebb.Labels{"capacity": "spot"}}
			p.Tolerations = []ebb.Toleration{{Key: "team"}}
		}),
	} {
		if got := nodes(build(t, spec).Spec); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestPodIsLimitedToItsMachineAndFitsANodeOfThatType(t *testing.T) {
	for want, machine := range map[string]ebb.MachineSpec{
		"250m of 250m, 1Gi of 1Gi, 0 0":  {MachineType: "e2-micro"},
		"18 of 24, 72Gi of 96Gi, 2 0":    {MachineType: "g2-standard-24"},
		"8 of 8, 32Gi of 32Gi, 1 0":      {MachineType: "custom-8-32768", AcceleratorType: "NVIDIA_L4"},
		"84 of 112, 144Gi of 192Gi, 0 4": {MachineType: "ct5lp-hightpu-4t"},
	} {
		r := build(t, order(machine, nil)).Spec.Containers[0].Resources
		got := fmt.Sprintf("%s of %s, %s of %s, %s %s", r.Requests.Cpu(), r.Limits.Cpu(), r.Requests.Memory(), r.Limits.Memory(),
			r.Limits.Name("nvidia.com/gpu", ""), r.Limits.Name("google.com/tpu", ""))
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyTheModelsOwnThresholdCutsAStartShort(t *testing.T) {
	for want, startup := range map[int32]*ebb.Probe{
		math.MaxInt32: nil,
		60:            {GRPC: &ebb.GRPCProbe{}, Period: ebb.Duration(20 * time.Second), FailureThreshold: 3},
	} {
		server := build(t, order(ebb.MachineSpec{}, func(s *pool.Spec, _ *ebb.KubernetesPool) { s.Version.Container.StartupProbe = startup })).Spec.Containers[0]
		if p := server.StartupProbe; p.PeriodSeconds != 1 || p.FailureThreshold != want || (p.GRPC != nil) != (startup != nil) {
			t.Errorf("got %v", p)
		}
	}
}

func TestWhatNoPodCouldRunIsRefusedWithItsFix(t *testing.T) {
	type settings = ebb.KubernetesPool
	for want, change := range map[string]func(*pool.Spec, *settings){
		"Set container.image":           func(s *pool.Spec, _ *settings) { s.Version.Container.Image = "" },
		"must be lowercase":             func(s *pool.Spec, _ *settings) { s.Version.Container.Image = "Server" },
		"Leave gpu_share out":           func(s *pool.Spec, _ *settings) { s.Machine.GPUMillis = 500 },
		"Choose another container.port": func(s *pool.Spec, _ *settings) { s.Version.Container.Port = 28472 },
		"Put large arguments and variables in a file": func(s *pool.Spec, _ *settings) {
			s.Version.Container.Args = slices.Repeat([]string{strings.Repeat("x", 100<<10)}, 16)
		},
		"none of the pool's volume_claims": func(s *pool.Spec, p *settings) {
			s.Version.ArtifactURI, p.VolumeClaims = "file:///mnt/weights-old/chat", map[string]string{"weights": "/mnt/weights"}
		},
	} {
		if _, err := newPod("ebb-i-a", "i", order(ebb.MachineSpec{}, change)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSecretsThatKubernetesWouldNotStoreAreRefusedBeforeAPodIsMade(t *testing.T) {
	spec := order(ebb.MachineSpec{}, nil)
	spec.Secrets = ebb.SecretValues{"large": ebb.Confidential(strings.Repeat("x", ebb.MaxSecretBytes))}
	spec.Version.Container.Secrets = &ebb.SecretUses{Files: map[string]ebb.Name{}}
	for n := 1; n <= 17; n++ {
		spec.Version.Container.Secrets.Files[fmt.Sprint("file", n)] = "large"
		if _, err := addSecrets(build(t, spec), spec); (err != nil) != (n == 17) {
			t.Errorf("%d files gave %v", n, err)
		}
	}
}

package ebb

import (
	"strings"
	"testing"
)

func TestKubernetesPoolNamesTheOneFieldThatIsWrong(t *testing.T) {
	type pool = KubernetesPool
	type names = map[string]string
	for want, change := range map[string]func(*pool){
		"": func(p *pool) {
			p.Kubeconfig, p.Context, p.Annotations = "/etc/kube config", "arn:aws:eks:cluster/a", Labels{"example.com/note": "any text, at all"}
			p.NodeSelector, p.Tolerations = Labels{"node-role.kubernetes.io/gpu": ""}, []Toleration{{Key: "a", Effect: "NoExecute", Duration: minutes(1)}}
		},
		`namespace: "a/b" is not`:                        func(p *pool) { p.Namespace = "a/b" },
		"kubeconfig: must be the absolute path":          func(p *pool) { p.Kubeconfig = "~/.kube/config" },
		"context: needs kubeconfig":                      func(p *pool) { p.Context = "prod" },
		`ebb_image: "" is not an image`:                  func(p *pool) { p.EbbImage = "" },
		`node_selector: "a,b" is not a Kubernetes label`: func(p *pool) { p.NodeSelector = Labels{"pool": "a,b"} },
		"node_labels.accelerator_values: needs":          func(p *pool) { p.NodeLabels = &NodeLabels{AcceleratorValues: names{"NVIDIA_L4": "l4"}} },
		"node_labels.accelerator_values: A_B is listed":  func(p *pool) { p.NodeLabels = &NodeLabels{"gpu", names{"A_B": "x", "a-b": "y"}, nil, nil} },
		`tolerations[0].effect: "noschedule" is not`:     func(p *pool) { p.Tolerations = []Toleration{{Key: "a", Effect: "noschedule"}} },
		"tolerations[0].duration: needs the effect":      func(p *pool) { p.Tolerations = []Toleration{{Key: "a", Duration: minutes(1)}} },
		`image_pull_secrets[0]: "My Secret" is not`:      func(p *pool) { p.ImagePullSecrets = []string{"My Secret"} },
		`volume_claims: "weights" is not a folder`:       func(p *pool) { p.VolumeClaims = names{"a": "weights"} },
		`volume_claims: two claims are mounted at "/w"`:  func(p *pool) { p.VolumeClaims = names{"a": "/w", "b": "/w/"} },
		`labels: "ebb-serving/replica": keys that start`: func(p *pool) { p.Labels = Labels{"ebb-serving/replica": "x"} },
		`annotations: "a b" is not a Kubernetes key`:     func(p *pool) { p.Annotations = Labels{"a b": "x"} },
		"request_percent: must be from 1 to 100":         func(p *pool) { p.RequestPercent = 101 },
		"drain_timeout: must be at most 1h":              func(p *pool) { p.DrainTimeout = minutes(61) },
		"dcgm_exporter.labels: needs at least one":       func(p *pool) { p.DCGMExporter = &DCGMExporter{Namespace: "gpu"} },
	} {
		p := pool{Cluster: Cluster{Namespace: "models"}, EbbImage: "registry.example.com:5000/ebb:0.1.0"}
		change(&p)
		v := p.validate()
		if len(v) != min(len(want), 1) || (want != "" && !strings.HasPrefix(v.Err().Error(), want)) {
			t.Errorf("got %v, want %q", v.Err(), want)
		}
	}
}

func TestTPUMachineScalesOnCPUAloneAndCountsItsChips(t *testing.T) {
	m := MachineSpec{MachineType: "ct5lp-hightpu-4t"}.Machine()
	if metrics := (Scaling{}).MetricsOn(m); len(metrics) != 1 || metrics[0].Name != MetricCPU {
		t.Errorf("it scales on %+v", metrics)
	}
	quota := Quota{GPUs: map[string]int{"tpu-v5-litepod": 4}}
	if quota.Exceeded(nil, Claim{Machine: m, Count: 1}) != nil || quota.Exceeded(nil, Claim{Machine: m, Count: 2}) == nil {
		t.Error("a quota of four chips does not hold exactly one machine")
	}
}

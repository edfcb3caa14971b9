package ebb

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const testEndpoint Name = "projects/p/locations/l/endpoints/e"

func minutes(n float64) Duration { return Duration(n * float64(time.Minute)) }

func TestNames(t *testing.T) {
	for name, valid := range map[Name]bool{
		testEndpoint:                          true,
		"projects/p/locations/l/endpoints/7":  true,
		"projects/p/locations/l/endpoints/07": false,
		"projects/p/locations/l/endpoints/E":  false,
		"projects/p/locations/l/endpoints/":   false,
		"projects/p/locations/l/models/e":     false,
		"projects/../locations/l/endpoints/e": false,
		"locations/l/endpoints/e":             false,
		"x/y/" + testEndpoint:                 false,
		"x/" + testEndpoint:                   false,
		"/" + testEndpoint:                    false,
		testEndpoint + "@1":                   false,
		testEndpoint + "\n":                   false,
		"e":                                   false,
		"":                                    false,
	} {
		if err := KindEndpoint.Check(name); (err == nil) != valid {
			t.Errorf("Check(%q) = %v", name, err)
		}
	}
}

func TestExpand(t *testing.T) {
	env := Env{{"A", "old"}, {"A", "x"}, {"LOOP", "$(A)"}}
	for in, want := range map[string]string{
		"$(A)/$(A)": "x/x", "$(B)": "$(B)", "$$(A)": "$(A)", "$$$(A)": "$x", "$A ${A} $(A": "$A ${A} $(A", "$(LOOP)": "$(A)", "$()": "$()",
	} {
		if got, err := env.Expand(in); got != want || err != nil {
			t.Errorf("Expand(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func TestVariablesSeeOnlyEarlierOnesAndCannotExplode(t *testing.T) {
	placed := Placed{Deployment: testEndpoint + "/deployedModels/7", Port: 8080}
	env, err := Container{Env: Env{{"A", "$(B):$(AIP_HTTP_PORT)"}, {"B", "$(A)!"}}}.Environ(placed)
	if got, _ := env.Lookup("B"); got != "$(B):8080!" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	bomb := append(Env{{"A", "xx"}}, slices.Repeat(Env{{"A", "$(A)$(A)"}}, 60)...)
	if _, err := (Container{Env: bomb}).Environ(placed); err == nil {
		t.Error("a doubling variable was expanded")
	}
}

func TestEnvFromAMapPutsReferencesFirst(t *testing.T) {
	got := EnvFrom(map[string]string{"A": "$(Z)", "B": "$(C)", "C": "$(B)", "Z": "1"})
	if want := (Env{{"Z", "1"}, {"A", "$(Z)"}, {"C", "$(B)"}, {"B", "$(C)"}}); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// A change to these hashes would update every user's deployments at the next plan.
func TestRevisionHashesNeverChange(t *testing.T) {
	for want, spellings := range map[string][]Scaling{
		"44136fa355b3": {{}, {MinReplicaCount: new(1), MaxReplicaCount: 1, RequiredReplicaCount: 1, ScaleToZero: &ScaleToZero{MinScaleupPeriod: minutes(60)}}},
		"794a3981eda7": {{MinReplicaCount: new(3), MaxReplicaCount: 9, RequiredReplicaCount: 2}},
		"8bebafcb81e4": {
			{
				MinReplicaCount: new(0), MaxReplicaCount: 8, InitialReplicaCount: 2,
				Metrics:     []Metric{{Name: MetricCPU}, {Name: "depth", Target: 0.5, Labels: Labels{"a": "b"}}},
				ScaleToZero: &ScaleToZero{minutes(10), minutes(15), minutes(5), true},
			},
			{
				MinReplicaCount: new(0), MaxReplicaCount: 8, InitialReplicaCount: 2,
				Metrics: []Metric{
					{Name: "depth", Target: 0.5, Labels: Labels{"a": "b"}},
					{Name: "aiplatform.googleapis.com/prediction/online/cpu/utilization", Target: 60, Labels: Labels{}},
				},
				ScaleToZero: &ScaleToZero{minutes(10), minutes(15), minutes(5), true},
			},
		},
	} {
		for _, s := range spellings {
			if got := s.Hash(); got != want {
				t.Errorf("%+v hashes to %s, want %s", s, got, want)
			}
		}
	}
}

func TestDefaultMetricsFollowTheMachineAndGivenOnesReplaceThem(t *testing.T) {
	gpu := MachineSpec{MachineType: "g2-standard-4"}.Machine()
	cpu60, gpu60 := Metric{Name: MetricCPU, Target: 60}, Metric{Name: MetricGPUDuty, Target: 60}
	got := [][]Metric{Scaling{}.MetricsOn(Machine{}), Scaling{}.MetricsOn(gpu), Scaling{Metrics: []Metric{{Name: MetricCPU}}}.MetricsOn(gpu)}
	if diff := cmp.Diff([][]Metric{{cpu60}, {cpu60, gpu60}, {cpu60}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBrokenRulesNameTheirField(t *testing.T) {
	metric := func(m Metric) Violations { return Scaling{Metrics: []Metric{m}}.Validate() }
	zero := func(z ScaleToZero) Scaling { return Scaling{MinReplicaCount: new(0), ScaleToZero: &z} }
	container := func(c Container) Violations {
		c.Command = []string{"serve"}
		return Model{Runtime: Runtime{Container: c}}.Validate()
	}
	deployed := func(s Settings, r Resources) Violations {
		s.Model = "projects/p/locations/l/models/m@1"
		return DeployedModel{Settings: s, Resources: r}.Validate()
	}
	machine := func(name, gpu string, count int) Violations {
		return deployed(Settings{}, Resources{MachineSpec: &MachineSpec{MachineType: name, AcceleratorType: gpu, AcceleratorCount: count}})
	}
	flex := func(d time.Duration) Violations {
		return deployed(Settings{}, Resources{FlexStart: &FlexStart{Duration(d)}})
	}
	subscription := func(id string) Metric {
		return Metric{MetricBacklog, 5, Labels{LabelProjectID: "p", LabelSubscriptionID: id}}
	}

	for i, c := range []struct {
		got  Violations
		want string // a field and part of its message; empty if it is valid
	}{
		{Scaling{MinReplicaCount: new(-1)}.Validate(), "min_replica_count: must be from 0"},
		{Scaling{MinReplicaCount: new(3), MaxReplicaCount: 2}.Validate(), "max_replica_count: must be at least min_replica_count (3)"},
		{Scaling{MinReplicaCount: new(3), RequiredReplicaCount: 4}.Validate(), "required_replica_count: must be from 1 to"},
		{Scaling{InitialReplicaCount: 1}.Validate(), "initial_replica_count: applies only"},
		{Scaling{MinReplicaCount: new(0), InitialReplicaCount: 2}.Validate(), "initial_replica_count: must be from 1 to max_replica_count (1)"},
		{zero(ScaleToZero{MinScaleupPeriod: minutes(480), IdleScaledownPeriod: minutes(5)}).Validate(), ""},
		{zero(ScaleToZero{IdleScaledownPeriod: minutes(480.1)}).Validate(), "scale_to_zero.idle_scaledown_period: must be at most 8h (28800 s)"},
		{zero(ScaleToZero{MinScaleupPeriod: minutes(4.9)}).ValidateFloor(MinIdlePeriod), "scale_to_zero.min_scaleup_period: must be at least 5m"},
		{metric(Metric{Name: "cpu-use"}), `metrics[0].name: "cpu-use" is not a metric: use one of cpu-usage`},
		{metric(Metric{Name: MetricCPU, Target: 0.6}), "metrics[0].target: must be a whole percentage"},
		{metric(Metric{Name: MetricKVCache}), "metrics[0].target: is required"},
		{metric(Metric{Name: MetricWaiting, Target: 2.5}), "metrics[0].target: must be a whole number"},
		{metric(Metric{Name: "prometheus.googleapis.com/vertex_vllm_num_requests_waiting", Target: 500}), ""},
		{metric(Metric{Name: MetricBacklog, Target: 5}), "metrics[0].labels: must hold just project_id and subscription_id"},
		{metric(subscription(strings.Repeat("s", 63))), ""},
		{metric(subscription(strings.Repeat("s", 64))), "metrics[0].labels"},
		{metric(subscription(`s" OR "1`)), "metrics[0].labels"},
		{Scaling{Metrics: []Metric{{Name: MetricCPU}, {Name: BuiltInMetrics()[0].FullName}}}.Validate(), "metrics[1].name: cpu-usage is listed twice"},

		{Model{}.Validate(), "container.command: is required"},
		{container(Container{Env: Env{{"AIP_HTTP_PORT", "1"}}}), "container.env: AIP_HTTP_PORT is set by Ebb"},
		{container(Container{PredictRoute: "/a HTTP/1.1\r\nX: y"}), "container.predict_route"},
		{container(Container{HealthRoute: "health"}), "container.health_route"},
		{container(Container{HealthProbe: &Probe{}}), "container.health_probe: needs exactly one"},
		{Model{Runtime: Runtime{Container{Image: "i"}, "file://model"}}.Validate(), "artifact_uri"},
		{Endpoint{Metadata: Metadata{Labels: Labels{"équipe": "搜索"}}}.Validate(), ""},
		{Endpoint{Metadata: Metadata{Labels: Labels{"Team": "a"}}}.Validate(), "labels"},
		{Endpoint{Shared: true, InferenceTimeout: minutes(1)}.Validate(), "inference_timeout: can be set only on a dedicated"},

		{deployed(Settings{AutoscalingSpec: "office-hours"}, Resources{}), "autoscaling_spec: \"office-hours\" does not have the form"},
		{deployed(Settings{Scaling: Scaling{Metrics: []Metric{{Name: MetricGPUDuty}}}}, Resources{}), "machine_spec: has no accelerator"},
		{deployed(Settings{Scaling: Scaling{Metrics: []Metric{{Name: MetricCPU}}}}, Resources{Automatic: true}), "scaling: automatic resources have only"},
		{machine("G2-Standard-24", "nvidia-l4", 2), ""},
		{machine("custom-8-32768", "NVIDIA GeForce RTX 4090", 0), ""},
		{machine("g2-standard-6", "", 0), `machine_spec.machine_type: "g2-standard-6" is not a machine type: use g2-standard-4,`},
		{machine("g2-standard-24", "", 1), "machine_spec.accelerator_count: g2-standard-24 takes a count of NVIDIA_L4 in [2]"},
		{machine("g2-standard-4", "NVIDIA_TESLA_T4", 1), "machine_spec.accelerator_type: g2-standard-4 takes NVIDIA_L4"},
		{machine("e2-standard-4", "NVIDIA_L4", 1), "machine_spec.accelerator_type: e2-standard-4 takes no accelerator"},
		{machine("n1-standard-32", "NVIDIA_TESLA_V100", 2), "machine_spec.accelerator_count: n1-standard-32 takes a count"},
		{machine("ct5lp-hightpu-4t", "tpu-v5-litepod", 4), ""},
		{machine("ct5lp-hightpu-16t", "", 0), `machine_spec.machine_type: "ct5lp-hightpu-16t" is not a single-host TPU machine`},
		{machine("custom-8-32768", "TPU_V6E", 1), "machine_spec.accelerator_type: a TPU comes with its own machine type"},
		{flex(604800 * time.Second), ""},
		{flex(604801 * time.Second), "flex_start.max_runtime_duration: must be at most 168h (604800 s)"},
		{Quota{GPUs: map[string]int{"nvidia-l4": 1, "NVIDIA_L4": 2}}.Validate(), "gpus: NVIDIA_L4 is listed twice"},
		{TrafficSplit{Targets: []Share{{testEndpoint + "/deployedModels/1", 90}}}.Validate(testEndpoint), "targets: the percentages add up to 90"},
		{TrafficSplit{Targets: []Share{{testEndpoint + "x/deployedModels/1", 100}}}.Validate(testEndpoint), "targets[0].deployed_model: is on endpoint"},
	} {
		if got := fmt.Sprint(c.got.Err()); (c.want == "") != (len(c.got) == 0) || len(c.got) > 1 || !strings.HasPrefix(got, c.want) {
			t.Errorf("case %d: got %s, want %q", i, got, c.want)
		}
	}
}

func TestShareOfALeavingDeployment(t *testing.T) {
	deployment := func(id, title string, age time.Duration, minimum int) Deployment {
		return Deployment{DeployedModel: DeployedModel{
			Name: Name(id), State: Deployed, Times: Times{CreateTime: time.Time{}.Add(-age)},
			Settings: Settings{DisplayName: title, Scaling: Scaling{MinReplicaCount: &minimum}},
		}}
	}
	leaving, b, c := deployment("a", "chat", 9, 1), deployment("b", "other", 5, 1), deployment("c", "another", 1, 1)
	for name, test := range map[string]struct {
		before   TrafficSplit
		siblings []Deployment
		want     []Share
	}{
		"goes to its replacement": {
			TrafficSplit{Targets: []Share{{"a", 60}, {"b", 40}}}, []Deployment{b, deployment("r", "chat", 0, 1)}, []Share{{"b", 40}, {"r", 60}},
		},
		"but not part of it to one that scales to zero": {
			TrafficSplit{Targets: []Share{{"a", 60}, {"b", 40}}}, []Deployment{b, deployment("r", "chat", 0, 0)}, []Share{{"b", 100}},
		},
		"or to the others in proportion": {TrafficSplit{Targets: []Share{{"a", 70}, {"b", 10}, {"c", 20}}}, []Deployment{b, c}, []Share{{"b", 33}, {"c", 67}}},
		"or to the newest":               {TrafficSplit{Targets: []Share{{"a", 100}}}, []Deployment{b, c}, []Share{{"c", 100}}},
		"or to nobody":                   {TrafficSplit{Targets: []Share{{"a", 100}}}, nil, nil},
		"unless the split is managed":    {TrafficSplit{Owner: "tf", Targets: []Share{{"a", 70}, {"b", 30}}}, []Deployment{b}, []Share{{"b", 30}}},
	} {
		test.before.Remove(leaving, append(test.siblings, leaving))
		if !slices.Equal(test.before.Targets, test.want) {
			t.Errorf("%s: got %v", name, test.before.Targets)
		}
	}
}

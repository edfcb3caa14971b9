package provider_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestValidateNamesTheAttributeWithoutAController(t *testing.T) {
	w := start(t)
	// Each comment names an error that is expected, and there must be no other. Variables are unknown at validate.
	config := `
variable "n" { type = number }
variable "s" { type = string }
resource "ebb_model" "m" {
  name = "Chat" # name
  artifact_uri = "weights" # artifact_uri
  container = {
    command = [var.s]
    health_route = "health" # container.health_route
    env = { AIP_MODE = "x" } # container.env
    startup_probe = { period = "1s" } # container.startup_probe
    health_probe = { http_get = var.s }
  }
}
resource "ebb_autoscaling_spec" "a" {
  name = "a"
  min_replica_count = 3
  max_replica_count = 2 # max_replica_count
  metrics = [
    { name = var.s, target = 500 },
    { name = "cpu-usage", target = 160 }, # metrics[1].target
    { name = "cpu_usage", target = var.n }, # cpu_usage
    { name = "gpu-duty" }, # metrics[3].name
  ]
  scale_to_zero = {
    idle_scaledown_period = "9h" # scale_to_zero.idle_scaledown_period
    min_scaleup_period = "0s" # scale_to_zero.min_scaleup_period
  }
}
resource "ebb_autoscaling_spec" "b" {
  name = "b"
  min_replica_count = var.n
  required_replica_count = 5
  max_replica_count = 0 # max_replica_count
}
resource "ebb_deployed_model" "d" {
  endpoint = "chat" # endpoint
  model = var.s
  autoscaling_spec = "office-hours" # autoscaling_spec
  machine_spec = {
    machine_type = "g2-standard-4"
    accelerator_type = "NVIDIA_TESLA_T4" # machine_spec.accelerator_type
  }
  flex_start = { max_runtime_duration = "169h" } # flex_start.max_runtime_duration
}
resource "ebb_deployed_model" "e" {
  endpoint = var.s
  model = var.s
  timeouts = { create = "48h" } # timeouts.create
  machine_spec = { machine_type = var.s, accelerator_type = "NVIDIA_L4", accelerator_count = 2 }
}
resource "ebb_traffic_split" "t" {
  endpoint = var.s
  targets = [{ deployed_model = var.s, percent = 90 }] # targets
}
resource "ebb_traffic_split" "u" {
  endpoint = var.s
  targets = [{ deployed_model = var.s, percent = 90 }, { deployed_model = var.s, percent = var.n }]
}
resource "ebb_quota" "q" {
  gpus = { NVIDIA_L4 = -1 } # gpus
}
`
	tf := w.Terraform(w.folder(config))
	w.Stop(os.Interrupt)
	output, _ := tf.Command(t.Context(), "validate", "-json").Output()
	var result struct{ Diagnostics []struct{ Detail string } }
	if err := json.Unmarshal(output, &result); err != nil {
		t.Fatal(err, string(output))
	}
	var got, want []string
	for _, d := range result.Diagnostics {
		got = append(got, strings.TrimSuffix(strings.Fields(strings.TrimPrefix(d.Detail, "Attribute "))[0], ":"))
	}
	for _, comment := range regexp.MustCompile(`# (.*)`).FindAllStringSubmatch(config, -1) {
		want = append(want, comment[1])
	}
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("%s\n%s", diff, output)
	}
	rigtest.Contains(t, string(output), "use the autoscaling spec's .revision")
}

func TestPlanChecksWhatNeedsTheControllerOrTwoResources(t *testing.T) {
	w := start(t, "--min-idle-period", "5m")
	const shared = "resource \"ebb_endpoint\" \"chat\" { dedicated = false }\n"
	w.run(
		resource.TestStep{
			Config:   spec("s", "min_replica_count = 0", `scale_to_zero = { idle_scaledown_period = "1m" }`),
			PlanOnly: true, ExpectError: says("scale_to_zero.idle_scaledown_period: must be at least 5m"),
		},
		resource.TestStep{
			Config:   stack(`metrics = [{ name = "gpu-duty-cycle" }]`),
			PlanOnly: true, ExpectError: says("has no accelerator"),
		},
		resource.TestStep{Config: shared},
		resource.TestStep{
			Config:   shared + model("chat") + spec("s", "min_replica_count = 0") + deployment("chat", withSpec),
			PlanOnly: true, ExpectError: says("only a dedicated endpoint can scale to zero"),
		},
	)
}

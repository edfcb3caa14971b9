package provider_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestModelAddsAVersionOnlyWhenWhatRunsChanges(t *testing.T) {
	w := start(t)
	const name = string(rigtest.Here) + "/models/m"
	config := func(label, arg, period string) string {
		return fmt.Sprintf(`
resource "ebb_model" "m" {
  name         = "m"
  display_name = "Übersetzer <b>"
  labels       = { team = %q }
  artifact_uri = "file:///models/a b"
  container = {
    command                  = ["serve"]
    args                     = [%q, ""]
    env                      = { A = "$(Z)", Z = "1", EMPTY = "" }
    health_route             = "/health"
    predict_route            = "/predict"
    openai_base              = "/v1"
    startup_probe            = { exec = ["true"], period = %q, failure_threshold = 9 }
    health_probe             = { grpc = {} }
    liveness_probe           = { tcp_socket = true, initial_delay = "90s" }
    termination_grace_period = "120s"
  }
}`, label, arg, period)
	}
	w.run(
		resource.TestStep{Config: config("a", "one", "300s"), Check: has("ebb_model.m", "version_name", name+"@1")},
		importsCleanly("ebb_model.m"),
		resource.TestStep{Config: config("a", "one", "5m"), PlanOnly: true},
		resource.TestStep{Config: config("b", "one", "5m"), ConfigPlanChecks: resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{
			plancheck.ExpectKnownValue("ebb_model.m", tfjsonpath.New("version_name"), knownvalue.StringExact(name+"@1")),
		}}},
		resource.TestStep{
			Config: config("b", "two", "5m"), ConfigPlanChecks: plans("ebb_model.m", plancheck.ResourceActionUpdate),
			Check: has("ebb_model.m", "version_name", name+"@2"),
		},
		resource.TestStep{Config: `
resource "ebb_model" "m" {
  name        = "m"
  description = ""
  labels      = {}
  container   = { command = ["serve"], args = [], env = {} }
}`},
	)
}

func TestExistingNameIsNotAdopted(t *testing.T) {
	w := start(t)
	w.Model("m")
	w.run(resource.TestStep{Config: model("m"), ExpectError: says("already exists", "terraform import ebb_model.NAME projects/default/locations/local/models/m")})
}

func TestContainerAndArtifactSettingsSurviveAnImport(t *testing.T) {
	config := func(settings string) string {
		return `
resource "ebb_model" "m" {
  name         = "m"
  artifact_uri = "hf://owner/repo@v1"
  container    = { image = "example/server:1", ` + settings + ` }
}`
	}
	start(t).run(
		resource.TestStep{Config: config(`artifact = { exclude = ["**"] }`), ExpectError: says("container.artifact.exclude[0]")},
		resource.TestStep{
			Config: config(`port = 8000, shared_memory_size_mb = 512, artifact = { exclude = ["*.bin"], pool_uris = { home = "file:///nfs" } }`),
			Check:  has("ebb_model.m", "container.artifact.pool_uris.home", "file:///nfs"),
		},
		importsCleanly("ebb_model.m"),
		resource.TestStep{Config: config(`artifact = { pass_through = true }`), Check: has("ebb_model.m", "container.artifact.pass_through", "true")},
		resource.TestStep{Config: config(`port = 8080, artifact = {}`)},
	)
}

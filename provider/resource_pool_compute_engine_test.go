package provider_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func computeEnginePool(settings string) string {
	return fmt.Sprintf("resource \"ebb_pool\" \"p\" {\n name = \"cloud\"\n compute_engine = {\n project = %q\n zones = [%q, %q]\n %s\n }\n}\n",
		gcetest.Project, gcetest.ZoneA, gcetest.ZoneB, settings)
}

func startWithCloud(t *testing.T) (world, *gcetest.Server) {
	t.Helper()
	t.Parallel()
	cloud := gcetest.Start(t)
	return world{rigtest.StartWithEnv(t, cloud.Env(), "--advertise-url", "https://"+rigtest.FreeAddress(t)), t}, cloud
}

func TestComputeEnginePoolUpdatesInPlaceAndImportsWithoutACallToGoogle(t *testing.T) {
	full := func(run string) string {
		return computeEnginePool(`image = "family/cuda"
 disk_size_gb = 200
 disk_type = "pd-ssd"
 subnet = "models"
 external_ip = true
 network_tags = ["ebb-agent"]
 service_account = "models@acme.iam.gserviceaccount.com"
 labels = { team = "ml" }
 provisioning = "FLEX_START"
 reservation = "none"
 replace_before = "20m"
 queue_timeout = "2h"
 join_timeout = "5m"
 max_run_duration = "` + run + `"`)
	}
	w, cloud := startWithCloud(t)
	w.run(
		resource.TestStep{Config: full("200h"), ExpectError: says("compute_engine.max_run_duration: must be from 10m to 168h")},
		resource.TestStep{Config: full("24h"), Check: has("ebb_pool.p", "compute_engine.provisioning", "FLEX_START")},
		importsCleanly("ebb_pool.p"),
		resource.TestStep{Config: full("1440m"), PlanOnly: true},
		resource.TestStep{Config: computeEnginePool(`instance_template = "gpu"`), Check: has("ebb_pool.p", "compute_engine.instance_template", "gpu")},
		importsCleanly("ebb_pool.p"),
	)
	if calls := cloud.Exchanges(); len(calls) > 0 {
		t.Errorf("it called %s", calls[0].Method)
	}
}

func TestComputeEngineExampleValidatesAndPlans(t *testing.T) {
	w := start(t)
	tf := w.example("compute-engine")
	rigtest.Run(t, tf, "validate") // with every variable unknown
	rigtest.Contains(t, rigtest.Run(t, tf, "plan", "-var", "project=acme", "-var", "image=family/cuda"), "Plan: 6 to add")
}

func TestDestroyFailsWhileAVMCannotBeDeleted(t *testing.T) {
	w, cloud := startWithCloud(t)
	tf := w.Terraform(w.folder(computeEnginePool(`image = "serving"`) + `
resource "ebb_model" "chat" {
  name      = "chat"
  container = { command = [local.server] }
}
resource "ebb_endpoint" "chat" { name = "chat" }
resource "ebb_deployed_model" "chat" {
  endpoint = ebb_endpoint.chat.id
  model    = ebb_model.chat.version_name
  pools    = [ebb_pool.p.name]
  timeouts = { delete = "3s" }
}`))
	w.apply(tf)
	w.Ask(chat)
	if state := rigtest.Run(t, tf, "state", "pull"); strings.Contains(state, "ebbjoin.") {
		t.Error("a join token is in the state")
	}

	cloud.Set(func(c *gcetest.Conditions) {
		c.Intercept = gcetest.Failing(gcetest.Delete, gcetest.Fault{Status: http.StatusServiceUnavailable})
	})
	if output, err := tf.Command(t.Context(), "destroy", "-auto-approve").CombinedOutput(); err == nil || len(cloud.VMs()) != 1 {
		t.Fatalf("with %d VMs left, destroy says: %s", len(cloud.VMs()), output)
	}
	rigtest.Contains(t, rigtest.Run(t, tf, "state", "list"), deployed)
	rigtest.Eventually(t, func() error {
		if want := "may still be running: the Compute Engine API answers with status 503"; !strings.Contains(w.Log(), want) {
			return fmt.Errorf("the log has no %q", want)
		}
		return nil
	})

	cloud.Set(func(c *gcetest.Conditions) { c.Intercept = nil })
	rigtest.Eventually(t, func() error {
		if left := w.deployments(); len(left) > 0 {
			return fmt.Errorf("the undeploy has not gone on: %+v", left)
		}
		return nil
	})
	w.apply(tf, "-destroy")
	if left := cloud.VMs(); len(left) > 0 {
		t.Errorf("destroy left %s", left[0].Name)
	}
}

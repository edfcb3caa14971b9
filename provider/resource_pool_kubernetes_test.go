package provider_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
)

func TestKubernetesPoolUpdatesInPlaceAndImports(t *testing.T) {
	config := func(more string) string {
		return `
resource "ebb_pool" "p" {
  name = "cluster"
  kubernetes = {
    namespace = "models"
    ebb_image = "registry.example.com/ebb:1"
    ` + more + `
  }
}`
	}
	const everything = `
    kubeconfig         = "/etc/ebb/kubeconfig"
    context            = "prod"
    node_selector      = { pool = "gpu" }
    node_labels        = { accelerator = "gpu", accelerator_values = { NVIDIA_L4 = "L4" }, spot = { type = "spot" }, flex_start = { type = "flex" } }
    tolerations        = [{ key = "a" }, { key = "b", value = "c", effect = "NoExecute", duration = "5m" }]
    service_account    = "models"
    mount_token        = true
    image_pull_secrets = ["registry"]
    artifact_secret    = "hub"
    volume_claims      = { weights = "/mnt/weights" }
    labels             = { team = "ml" }
    annotations        = { "example.com/note" = "any text" }
    priority_class     = "serving"
    runtime_class      = "nvidia"
    request_percent    = 80
    pending_timeout    = "1m"
    drain_timeout      = "10m"
    dcgm_exporter      = { namespace = "gpu-operator", labels = { app = "dcgm" }, port = 9401 }`
	start(t).run(
		resource.TestStep{Config: config(`tolerations = [{ key = "a b" }]`), ExpectError: says(`"a b" is not a Kubernetes key`)},
		resource.TestStep{Config: config(`node_labels = {}`)},
		importsCleanly("ebb_pool.p"),
		resource.TestStep{Config: config(everything), Check: has("ebb_pool.p", "kubernetes.tolerations.1.duration", "5m")},
		resource.TestStep{Config: config(strings.Replace(everything, "NVIDIA_L4", "nvidia-l4", 1)), PlanOnly: true},
		importsCleanly("ebb_pool.p"),
	)
}

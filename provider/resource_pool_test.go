package provider_test

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
)

func TestPoolAndQuotaUpdateInPlaceAndImport(t *testing.T) {
	config := func(accelerator, size string) string {
		return `
resource "ebb_pool" "p" {
  name              = "basement"
  local             = { gpus = ["0", "GPU-abc"], accelerator_type = "` + accelerator + `" }
  max_replicas      = ` + size + `
  dcgm_exporter_url = "http://127.0.0.1:9400/metrics"
  hourly_prices     = { machines = { e2-small = 0.1 }, accelerators = { ` + accelerator + ` = 0.35 } }
}
resource "ebb_quota" "q" {
  vcpus             = ` + size + `.25
  gpus              = { ` + accelerator + ` = 0 }
  preemptible_vcpus = 0
}`
	}
	start(t).run(
		resource.TestStep{Config: config("nvidia-l4", "2"), Check: all(has("ebb_quota.q", "preemptible_vcpus", "0"), has("ebb_quota.q", "gpus.nvidia-l4", "0"))},
		resource.TestStep{Config: config("NVIDIA_L4", "2"), PlanOnly: true},
		resource.TestStep{Config: config("NVIDIA_L4", "3"), ConfigPlanChecks: resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{
			plancheck.ExpectResourceAction("ebb_pool.p", plancheck.ResourceActionUpdate),
			plancheck.ExpectResourceAction("ebb_quota.q", plancheck.ResourceActionUpdate),
		}}},
		importsCleanly("ebb_pool.p"),
		importsCleanly("ebb_quota.q"),
	)
}

package provider_test

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
)

func TestDeploymentWithNoPoolsTakesACopyOfTheProjects(t *testing.T) {
	w := start(t)
	config := func(byDefault, own string) string {
		return model("chat") + endpoint + deployment("chat", "depends_on = [ebb_project.p]", "pools = "+own) + `
resource "ebb_pool" "a" { name = "a" }
resource "ebb_pool" "b" { name = "b" }
resource "ebb_project" "p" {
  name          = "default"
  default_pools = [ebb_pool.` + byDefault + `.name]
  depends_on    = [ebb_pool.a, ebb_pool.b]
}`
	}
	runsIn := func(pool string) resource.TestCheckFunc {
		return do(func() {
			w.AwaitReplicas(w.only().Name, 1)
			if got := w.Replicas(w.only().Name)[0].Pool; got != pool {
				t.Errorf("it runs in %q, want %q", got, pool)
			}
		})
	}
	w.run(
		resource.TestStep{Config: config("a", "null"), Check: runsIn("a")},
		importsCleanly("ebb_project.p"),
		resource.TestStep{Config: config("b", "null"), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionNoop), Check: runsIn("a")},
		resource.TestStep{Config: config("b", `["local"]`), Check: runsIn("local")},
		resource.TestStep{Config: config("b", "null"), Check: runsIn("b")},
	)
}

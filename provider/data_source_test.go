package provider_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestDataSourcesReadWhatWasMadeElsewhere(t *testing.T) {
	w := start(t)
	version := w.Model("m", "-tag", "one").VersionName
	rigtest.Create(w.API, ebb.KindEndpoint, "chat", ebb.Endpoint{Metadata: ebb.Metadata{Labels: ebb.Labels{"team": "ml"}}})
	w.Endpoint("other")
	rigtest.Create(w.API, ebb.KindPool, "priced", ebb.Pool{HourlyPrices: &ebb.Prices{Machines: map[string]float64{ebb.DefaultMachineType: 3600}}})
	s := rigtest.Create(w.API, ebb.KindSpec, "s", ebb.AutoscalingSpec{Scaling: ebb.Scaling{MinReplicaCount: new(2)}})
	d := w.MustDeploy(chat, ebb.DeployedModel{Settings: ebb.Settings{Model: version, AutoscalingSpec: s.Revision, Pools: []string{"priced"}}})

	w.run(resource.TestStep{
		Config: fmt.Sprintf(`
data "ebb_model" "m" { name = "m" }
data "ebb_models" "none" { project = "other" }
data "ebb_endpoint" "chat" { id = %q }
data "ebb_endpoints" "all" {}
data "ebb_endpoints" "ml" { labels = { team = "ml" } }
data "ebb_autoscaling_spec" "s" { name = "s" }
data "ebb_deployed_models" "chat" { endpoint = data.ebb_endpoint.chat.id }
data "ebb_deployed_models" "none" { endpoint = data.ebb_endpoints.all.endpoints[1].id }
data "ebb_deployed_model" "d" { id = data.ebb_deployed_models.chat.deployed_models[0].id }
data "ebb_pool" "built_in" { name = "local" }
data "ebb_pools" "all" {}
data "ebb_usage" "all" {
  lifecycle {
    postcondition {
      condition     = self.replica_seconds > 0 && abs(self.cost - self.replica_seconds) < 1e-6
      error_message = "At 3600 an hour, a second costs 1."
    }
  }
}
data "ebb_usage" "long_ago" { period = "1999-01" }`, chat),
		Check: all(
			has("data.ebb_model.m", "version_name", string(version)), has("data.ebb_model.m", "container.args.1", "one"),
			has("data.ebb_models.none", "models.#", "0"), has("data.ebb_deployed_models.none", "deployed_models.#", "0"),
			has("data.ebb_endpoint.chat", "name", "chat"), has("data.ebb_endpoint.chat", "url", w.EndpointURL(chat)),
			has("data.ebb_endpoints.all", "endpoints.#", "2"), has("data.ebb_endpoints.all", "endpoints.1.labels.%", "0"),
			has("data.ebb_endpoints.ml", "endpoints.#", "1"), has("data.ebb_endpoints.ml", "endpoints.0.name", "chat"),
			has("data.ebb_autoscaling_spec.s", "revision", string(s.Revision)),
			has("data.ebb_deployed_model.d", "id", string(d)), has("data.ebb_deployed_model.d", "state", "DEPLOYED"),
			has("data.ebb_deployed_model.d", "available_replica_count", "2"),
			has("data.ebb_pool.built_in", "id", "pools/local"),
			has("data.ebb_pools.all", "pools.0.name", "local"), has("data.ebb_pools.all", "pools.1.hourly_prices.machines.n1-standard-2", "3600"),
			has("data.ebb_usage.all", "records.0.deployed_model", string(d)), has("data.ebb_usage.all", "records.0.pool", "priced"),
			has("data.ebb_usage.long_ago", "records.#", "0"), has("data.ebb_usage.long_ago", "cost", "0"),
		),
	})
}

func TestMachineTypesCanBeDeployedAsTheyAre(t *testing.T) {
	w := start(t)
	tf := w.Terraform(w.folder(model("chat") + endpoint + deployment("chat", "machine_spec = data.ebb_machine_types.small.machine_types[0]") + `
data "ebb_machine_types" "small" { min_memory_gb = 1.9 }
data "ebb_machine_types" "l4" {
  accelerator_type  = "nvidia-l4"
  accelerator_count = 2
}
data "ebb_machine_types" "t4" {
  accelerator_type = "NVIDIA_TESLA_T4"
  min_vcpus        = 32
}
locals { chosen = concat(data.ebb_machine_types.l4.machine_types, data.ebb_machine_types.t4.machine_types) }
output "chosen" {
  value = join(",", [for m in local.chosen : "${m.machine_type}*${m.accelerator_count}"])
}`))
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"), `machine_type = "e2-small"`, `"g2-standard-24*2,n1-highcpu-32*2,n1-standard-32*2,n1-highmem-32*2"`)
}

func TestDataSourcesSayWhatIsWrong(t *testing.T) {
	w := start(t)
	tf := w.Terraform(w.folder(`
data "ebb_endpoint" "neither" {}
data "ebb_deployed_model" "short" { id = "17" }
data "ebb_machine_types" "none" { min_vcpus = 0 }
data "ebb_usage" "u" { period = "2027-1" }`))
	rigtest.Contains(t, w.fails(tf, "validate"), "one (and only one) of [name]", `"17" is not a full deployed model name`, "such as 2027, 2027-01",
		"min_vcpus: must be above 0")

	later := func(dependsOn string) string {
		return fmt.Sprintf(`
resource "terraform_data" "controller" { input = %q }
provider "ebb" {
  alias   = "later"
  address = terraform_data.controller.output
}
data "ebb_pools" "p" {
  provider   = ebb.later
  depends_on = [%s]
}
output "pool" { value = data.ebb_pools.p.pools[0].name }
`, w.Address, dependsOn)
	}
	w.write(tf.Dir, later("")+`data "ebb_model" "m" { name = "typo" }
data "ebb_deployed_models" "d" { endpoint = "projects/default/locations/local/endpoints/typo" }`)
	rigtest.Contains(t, w.fails(tf, "plan"), "is unknown until apply", "depends_on", "models/typo does not exist", "endpoints/typo does not exist")
	w.write(tf.Dir, later("terraform_data.controller"))
	rigtest.Contains(t, w.apply(tf), `pool = "local"`)
}

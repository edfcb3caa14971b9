package provider_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
	"github.com/ebb-serving/terraform-provider-ebb/provider"
)

// everything has one resource of every type. What follows "#empty" is written out by emptiesWritten.
const everything = `
resource "ebb_pool" "it" {
  name  = "shared"
  local = {
    #empty gpus = []
    #empty accelerator_type = ""
  }
  hourly_prices = {
    machines = { e2-small = 0.1 }
    #empty accelerators = {}
  }
}
resource "ebb_project" "it" {
  name = "default"
  #empty default_pools = []
  #empty allowed_buckets = []
}
resource "ebb_api_key" "it" {
  name        = "app"
  role        = "invoker"
  endpoint    = ebb_endpoint.it.id
  expire_time = "2999-01-01T02:00:00+02:00"
}
resource "ebb_trust_rule" "it" {
  name     = "ci"
  role     = "deployer"
  audience = "ebb"
  terraform_cloud = {
    organization_id = "org-1"
    #empty workspace_id = ""
  }
}
resource "ebb_quota" "it" {
  vcpus = 64
  #empty gpus = {}
}
resource "ebb_secret" "it" {
  name             = "token"
  value_wo         = "sesame"
  value_wo_version = 1
  #empty labels = {}
}
resource "ebb_model" "it" {
  name = "chat"
  #empty labels = {}
  #empty description = ""
  container = {
    command = [local.server]
    #empty args = []
    #empty env = {}
    secrets = {
      env = { TOKEN = ebb_secret.it.id }
      #empty files = {}
      #empty download = ""
    }
    liveness_probe = {
      tcp_socket = true
      #empty initial_delay = "0s"
    }
  }
}
resource "ebb_endpoint" "it" {
  name = "chat"
  #empty labels = {}
}
resource "ebb_autoscaling_spec" "it" {
  name              = "s"
  min_replica_count = 0
  metrics = [{
    name = "cpu-usage"
    #empty labels = {}
  }]
  scale_to_zero = {
    #empty hold_timeout = "0s"
    #empty disable_auto_undeploy = false
  }
}
resource "ebb_autoscaling_spec" "plain" {
  name = "plain"
  #empty metrics = []
}
resource "ebb_deployed_model" "it" {
  endpoint         = ebb_endpoint.it.id
  model            = ebb_model.it.version_name
  autoscaling_spec = ebb_autoscaling_spec.it.revision
  machine_spec = {
    machine_type = "e2-small"
    #empty accelerator_count = 0
  }
  #empty pools = []
  #empty spot = false
  #empty recreate_on_expiry = false
}
resource "ebb_traffic_split" "it" {
  endpoint = ebb_endpoint.it.id
  targets  = [{ deployed_model = ebb_deployed_model.it.id, percent = 100 }]
}
resource "ebb_batch_prediction_job" "it" {
  model         = ebb_model.it.version_name
  input_config  = { instances_format = "csv", uris = ["file://${local.files}/in.csv"] }
  output_config = { output_uri_prefix = "file://${local.files}" }
  #empty labels = {}
  #empty pools = []
  #empty spot = false
}
`

func emptiesWritten(config string) string { return strings.ReplaceAll(config, "#empty ", "") }

// applyEverything returns the configuration that it has applied, and the id of each resource by its address.
func (w world) applyEverything() (tf rig.Terraform, config string, ids map[string]string) {
	w.t.Helper()
	config = fmt.Sprintf("locals { files = %q }\n", w.jobFolder("a,b\n1,2\n")) + everything
	tf = w.Terraform(w.folder(config))
	w.apply(tf)

	var state struct {
		Resources []struct {
			Type, Name string
			Instances  []struct{ Attributes struct{ ID string } }
		}
	}
	if err := json.Unmarshal(rigtest.Must(os.ReadFile(filepath.Join(tf.Dir, "terraform.tfstate")))(w.t), &state); err != nil {
		w.t.Fatal(err)
	}
	ids = map[string]string{}
	for _, r := range state.Resources {
		ids[r.Type+"."+r.Name] = r.Instances[0].Attributes.ID
	}
	for _, name := range typeNames(w.t) {
		if ids[name+".it"] == "" {
			w.t.Fatalf("everything has no %s.it", name)
		}
	}
	return tf, config, ids
}

func typeNames(t testing.TB) (names []string) {
	for _, build := range provider.New("test")().Resources(t.Context()) {
		var metadata resource.MetadataResponse
		build().Metadata(t.Context(), resource.MetadataRequest{}, &metadata)
		names = append(names, metadata.TypeName)
	}
	return names
}

// importBlocks has a block for each resource. form is the argument that names it.
func importBlocks(ids map[string]string, form string) (blocks string) {
	for address, id := range ids {
		blocks += fmt.Sprintf("import {\n to = %s\n "+form+"\n}\n", address, id)
	}
	return blocks
}

func onlyImports(n int) string {
	return fmt.Sprintf("Plan: %d to import, 0 to add, 0 to change, 0 to destroy", n)
}

func TestEveryTypeImportsWithAnEmptyPlanAndItsNameCanBeReusedAtOnce(t *testing.T) {
	w := start(t)
	_, config, ids := w.applyEverything()

	imports := importBlocks(ids, "id = %q")
	tf := w.Terraform(w.folder(emptiesWritten(config) + imports))
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"), onlyImports(len(ids)))
	w.write(tf.Dir, config+imports)
	rigtest.Contains(t, w.apply(tf), onlyImports(len(ids)))

	// The imported empty values outlive an edit beside them, and give way to a value and to its removal.
	w.write(tf.Dir, strings.Replace(config, `#empty description = ""`, `description = "edited"`, 1))
	rigtest.Contains(t, w.apply(tf), "0 added, 1 changed, 0 destroyed")
	w.write(tf.Dir, config)
	rigtest.Contains(t, w.apply(tf), `description = "edited" -> null`, "0 added, 1 changed, 0 destroyed")

	replace := []string{}
	for address := range ids {
		replace = append(replace, "-replace="+address)
	}
	w.write(tf.Dir, emptiesWritten(config))
	rigtest.Contains(t, w.apply(tf, replace...), fmt.Sprintf("%d added, 0 changed, %[1]d destroyed", len(ids)))
	w.Ask(chat)
	w.write(tf.Dir, config)
	w.planIsEmpty(tf)
}

func TestImportSaysWhatIsWrong(t *testing.T) {
	w := start(t)
	w.Endpoint("chat")
	tf := w.Terraform(w.folder(fmt.Sprintf(`
resource "terraform_data" "controller" { input = %q }
provider "ebb" {
  alias   = "later"
  address = terraform_data.controller.output
}
resource "ebb_endpoint" "early" { provider = ebb.later }
resource "ebb_endpoint" "short" {}
resource "ebb_endpoint" "missing" {}
resource "ebb_quota" "q" {}
`, w.Address) + importBlocks(map[string]string{
		"ebb_endpoint.early": string(chat), "ebb_endpoint.short": "chat", "ebb_endpoint.missing": string(chat) + "s", "ebb_quota.q": "projects/default",
	}, "id = %q")))
	rigtest.Contains(t, w.fails(tf, "plan"), "address or token is unknown until apply", `"chat" is not a full endpoint name`,
		"Cannot import non-existent remote object", "has the form projects/{project}/quota")
}

func TestQueryBringsAFleetUnderTerraform(t *testing.T) {
	w := start(t)
	w.needsTerraform("1.14.0")
	_, config, ids := w.applyEverything()
	rigtest.Contains(t, rigtest.Run(t, w.Terraform(w.folder(config+importBlocks(ids, "identity = { id = %q }"))), "plan"), onlyImports(len(ids)))

	// One that Terraform has never seen, with scaling of its own. Its endpoint needs no split.
	w.MustDeploy(w.Endpoint("legacy"), ebb.DeployedModel{Settings: ebb.Settings{Model: w.Model("legacy").VersionName, Scaling: ebb.Scaling{MaxReplicaCount: 2}}})
	tf := w.example("query")
	for _, name := range typeNames(t) {
		rigtest.Contains(t, string(rigtest.Must(os.ReadFile(filepath.Join(tf.Dir, "fleet.tfquery.hcl")))(t)), `list "`+name+`"`)
	}
	rigtest.Run(t, tf, "query", "-generate-config-out=generated.tf")
	rigtest.Contains(t, w.apply(tf), onlyImports(len(ids)+3))
	w.planIsEmpty(tf)
}

func TestQueryFiltersAndWarnsWhenItIsCutShort(t *testing.T) {
	w := start(t)
	w.needsTerraform("1.14.0")
	version := w.Model("m").VersionName
	for _, id := range []string{"a", "b", "c"} {
		rigtest.Create(w.API, ebb.KindEndpoint, id, ebb.Endpoint{Metadata: ebb.Metadata{Labels: ebb.Labels{"team": id}}})
	}
	w.MustDeploy(rigtest.Here+"/endpoints/a", ebb.DeployedModel{Settings: ebb.Settings{Model: version}})
	onB := w.MustDeploy(rigtest.Here+"/endpoints/b", ebb.DeployedModel{Settings: ebb.Settings{Model: version}})

	tf := w.Terraform(w.folder(""))
	block := func(typeName, label, limit, config string) string {
		return fmt.Sprintf("list %q %q {\n provider = ebb\n limit = %s\n config {\n %s\n }\n}\n", typeName, label, limit, config)
	}
	query := block("ebb_endpoint", "labelled", "9", `labels = { team = "c" }`) + block("ebb_endpoint", "few", "2", "") +
		block("ebb_endpoint", "elsewhere", "9", `project = "other"`) + block("ebb_quota", "none", "9", "") +
		block("ebb_deployed_model", "of_b", "9", fmt.Sprintf("endpoint = %q", onB.Parent())) + block("ebb_deployed_model", "far", "9", `location = "far"`)
	if err := os.WriteFile(filepath.Join(tf.Dir, "main.tfquery.hcl"), []byte(query), 0o600); err != nil {
		t.Fatal(err)
	}
	output := rigtest.Run(t, tf, "query")
	rigtest.Contains(t, output, "There are 3 of ebb_endpoint", "Set limit = 3")
	var got []string
	for _, match := range regexp.MustCompile(`list\.\w+\.(\w+) id=(\S+)`).FindAllStringSubmatch(output, -1) {
		got = append(got, match[1]+" "+ebb.Name(match[2]).ID())
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{"few a", "few b", "labelled c", "of_b " + onB.ID()}, got); diff != "" {
		t.Errorf("%s\n%s", diff, output)
	}
}

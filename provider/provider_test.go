package provider_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"
	"golang.org/x/mod/semver"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
	"github.com/ebb-serving/terraform-provider-ebb/provider"
)

// TestMain names the CLI, because the test library would otherwise download one.
func TestMain(m *testing.M) {
	cli, err := rigtest.TerraformCLI()
	if err != nil {
		log.Fatal(err)
	}
	env := map[string]string{"TF_ACC_TERRAFORM_PATH": cli, "CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": os.DevNull, client.TokenVariable: ""}
	if filepath.Base(cli) == "tofu" {
		env["TF_ACC_PROVIDER_HOST"] = "registry.opentofu.org"
	}
	for name, value := range env {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

const (
	chat     = rigtest.Here + "/endpoints/chat"
	deployed = "ebb_deployed_model.chat"
)

// world is a real controller with real replica processes, driven by a real Terraform CLI.
type world struct {
	*rigtest.Controller
	t testing.TB
}

func start(t *testing.T, flags ...string) world {
	t.Helper()
	t.Parallel()
	return world{rigtest.Start(t, flags...), t}
}

// needsTerraform skips a test of something that OpenTofu and older versions lack.
func (w world) needsTerraform(atLeast string) {
	w.t.Helper()
	output := rigtest.Must(exec.CommandContext(w.t.Context(), os.Getenv("TF_ACC_TERRAFORM_PATH"), "version").Output())(w.t)
	if cli := strings.Fields(string(output)); cli[0] != "Terraform" || semver.Compare(cli[1], "v"+atLeast) < 0 {
		w.t.Skipf("needs Terraform %s, and this is %s %s", atLeast, cli[0], cli[1])
	}
}

// run runs the steps. After each the library checks that the plan is empty, and at the end it destroys.
func (w world) run(steps ...resource.TestStep) {
	w.t.Helper()
	for i := range steps {
		if steps[i].Config != "" {
			steps[i].Config = w.header() + steps[i].Config
		}
	}
	// One server for every command, because building the schemas anew is much of a command's work. Each configures it afresh.
	server := sync.OnceValues(providerserver.NewProtocol6WithError(provider.New("test")()))
	before := len(w.deployments())
	resource.UnitTest(w.t.(*testing.T), resource.TestCase{
		ProtoV6ProviderFactories: map[string]func() (tfprotov6.ProviderServer, error){"ebb": server},
		Steps:                    steps,
		CheckDestroy: func(*terraform.State) error {
			if left := w.deployments(); len(left) > before {
				return fmt.Errorf("destroy left %+v", left)
			}
			return nil
		},
	})
}

// header has the slash and the newline that come along when people paste.
func (w world) header() string {
	return fmt.Sprintf("provider \"ebb\" {\n address = %q\n token = %q\n}\nlocals { server = %q }\n", w.Address+"/", w.Token+"\n", rigtest.TestServer(w.t))
}

// folder writes a configuration for a test that needs the CLI's own output or signals.
func (w world) folder(config string) string {
	dir := w.t.TempDir()
	w.write(dir, config)
	return dir
}

func (w world) write(dir, config string) {
	w.t.Helper()
	const source = "terraform {\n required_providers {\n ebb = { source = \"ebb-serving/ebb\" }\n }\n}\n"
	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(source+w.header()+config), 0o600); err != nil {
		w.t.Fatal(err)
	}
}

func (w world) deployments() []ebb.DeployedModel {
	w.t.Helper()
	return rigtest.Must(client.List[ebb.DeployedModel](w.t.Context(), w.Client, "projects/default/deployedModels"))(w.t)
}

// only returns the one deployment that there should be.
func (w world) only() ebb.DeployedModel {
	w.t.Helper()
	all := w.deployments()
	if len(all) != 1 {
		w.t.Fatalf("want one deployment, have %+v", all)
	}
	return all[0]
}

func (w world) answers(tag string) resource.TestCheckFunc {
	return func(*terraform.State) error {
		got, err := w.TryAsk(chat)
		if err == nil && got.Tag != tag {
			err = fmt.Errorf("%q answered, want %q", got.Tag, tag)
		}
		return err
	}
}

// underLoad sends predictions until the returned check runs, and fails the test if any of them fails.
func (w world) underLoad() (begin func(), end resource.TestCheckFunc) {
	stop, failure := make(chan struct{}), make(chan error, 1)
	begin = func() {
		go func() {
			for tick := time.Tick(2 * time.Millisecond); ; {
				if _, err := w.TryAsk(chat); err != nil {
					failure <- err
					return
				}
				select {
				case <-tick:
				case <-stop:
					failure <- nil
					return
				}
			}
		}()
	}
	return begin, func(*terraform.State) error {
		close(stop)
		return <-failure
	}
}

func model(label string, args ...string) string {
	quoted := ""
	for _, arg := range args {
		quoted += fmt.Sprintf("%q, ", arg)
	}
	return fmt.Sprintf("resource \"ebb_model\" %[1]q {\n name = %[1]q\n container = { command = [local.server], args = [%s] }\n}\n", label, quoted)
}

const endpoint = "resource \"ebb_endpoint\" \"chat\" { name = \"chat\" }\n"

func spec(label string, lines ...string) string {
	return fmt.Sprintf("resource \"ebb_autoscaling_spec\" %[1]q {\n name = %[1]q\n %s\n}\n", label, strings.Join(lines, "\n"))
}

// deployment deploys the model of the same label.
func deployment(label string, lines ...string) string {
	return fmt.Sprintf("resource \"ebb_deployed_model\" %[1]q {\n endpoint = ebb_endpoint.chat.id\n model = ebb_model.%[1]s.version_name\n %s\n}\n",
		label, strings.Join(lines, "\n"))
}

const (
	withSpec            = "autoscaling_spec = ebb_autoscaling_spec.s.revision"
	createBeforeDestroy = "lifecycle { create_before_destroy = true }"
)

// stack is one model on one endpoint under a spec.
func stack(specLines ...string) string {
	return model("chat") + endpoint + spec("s", specLines...) + deployment("chat", withSpec)
}

func plans(address string, action plancheck.ResourceActionType) resource.ConfigPlanChecks {
	return resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{plancheck.ExpectResourceAction(address, action)}}
}

// importsCleanly imports a resource through an import block, which fails unless the plan is empty.
func importsCleanly(address string) resource.TestStep {
	return resource.TestStep{ResourceName: address, ImportState: true, ImportStateKind: resource.ImportBlockWithID}
}

// says matches text however Terraform has wrapped it.
func says(parts ...string) *regexp.Regexp {
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(regexp.QuoteMeta(part), " ", `\s+`)
	}
	return regexp.MustCompile("(?s)" + strings.Join(parts, ".*"))
}

var (
	all = resource.ComposeAggregateTestCheckFunc
	has = resource.TestCheckResourceAttr
)

func do(fn func()) resource.TestCheckFunc {
	return func(*terraform.State) error {
		fn()
		return nil
	}
}

func TestMissingTokenSaysWhereToFindOne(t *testing.T) {
	w := start(t)
	w.run(resource.TestStep{
		Config:      "provider \"ebb\" { alias = \"bare\" }\nresource \"ebb_endpoint\" \"e\" { provider = ebb.bare }",
		ExpectError: says("Missing token", "admin-token"), PlanOnly: true,
	})
}

func TestPlansWhileTheAddressIsUnknown(t *testing.T) {
	w := start(t)
	w.run(resource.TestStep{
		Config: fmt.Sprintf(`
resource "terraform_data" "controller" { input = %q }
provider "ebb" {
  alias   = "later"
  address = terraform_data.controller.output
  token   = %q
  project = "ml"
}
resource "ebb_autoscaling_spec" "s" {
  provider = ebb.later
  name     = "s"
}`, w.Address, w.Token),
		Check: has("ebb_autoscaling_spec.s", "id", "projects/ml/locations/local/autoscalingSpecs/s"),
	})
}

//go:build clients

package vertex_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// there is where gcloud is told to work.
const there = "projects/default/locations/local"

// TestMain refuses to let the clients run where they could reach Google.
func TestMain(m *testing.M) {
	interfaces, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		fmt.Fprintln(os.Stderr, "These tests need a network with only loopback. Run them with make test-clients.")
		os.Exit(1)
	}
	m.Run()
}

// tool returns a path among the clients that internal/lab/clients.sh installs.
func tool(path string) string { return filepath.Join(rigtest.Root(), ".cache/tools", path) }

// shell runs one client against one controller.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// newShell turns off what calls out, and sends the questions about the cloud that remain to the controller.
func newShell(t *testing.T, c *rigtest.Controller, env ...string) shell {
	_, host, _ := strings.Cut(c.Address, "://")
	dir := t.TempDir()
	return shell{t, dir, append(env, "PATH="+os.Getenv("PATH"), "HOME="+dir, "NO_GCE_CHECK=true", "CHECKPOINT_DISABLE=1",
		"GCE_METADATA_HOST="+host, "GCE_METADATA_ROOT="+host, "GCE_METADATA_IP="+host)}
}

func (s shell) try(command ...string) (string, error) {
	var problems strings.Builder
	cmd := exec.CommandContext(s.t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, s.env, &problems
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, output, &problems)
	}
	return string(output), err
}

func (s shell) run(command ...string) string {
	s.t.Helper()
	return rigtest.Must(s.try(command...))(s.t)
}

func (s shell) write(name, text string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// gcloud runs `gcloud ai`.
type gcloud struct{ shell }

func newGcloud(t *testing.T, c *rigtest.Controller) gcloud {
	return gcloud{newShell(t, c,
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_AIPLATFORM="+c.Address+"/", "CLOUDSDK_AUTH_ACCESS_TOKEN="+c.Token,
		"CLOUDSDK_CORE_PROJECT=default", "CLOUDSDK_AI_REGION=local", "CLOUDSDK_PYTHON="+tool("gcloud/bin/python"),
		"CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true", "CLOUDSDK_CORE_DISABLE_PROMPTS=1",
		"CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true", "CLOUDSDK_SURVEY_DISABLE_PROMPTS=true")}
}

func (g gcloud) tryAI(line string, more ...string) (string, error) {
	return g.try(slices.Concat([]string{tool("gcloud/bin/gcloud"), "ai"}, strings.Fields(line), more)...)
}

func (g gcloud) ai(line string, more ...string) gjson.Result {
	g.t.Helper()
	return gjson.Parse(rigtest.Must(g.tryAI(line, more...))(g.t))
}

// serve deploys the test server as deployed model 11, of model m, on endpoint e.
func (g gcloud) serve(flags ...string) {
	g.t.Helper()
	g.ai("models upload --model-id=m --display-name=Echo --container-image-uri= --artifact-uri=gs://models/echo "+
		"--container-env-vars=B=2,A=1 --container-predict-route=/predict", "--container-command="+rigtest.TestServer(g.t))
	g.ai("endpoints create --endpoint-id=e --display-name=Echo --labels=team=red")
	g.ai("endpoints deploy-model e --model=m --display-name=blue --deployed-model-id=11 --machine-type=e2-standard-2", flags...)
}

func TestGcloudTakesAModelThroughItsLife(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	g := newGcloud(t, c)
	g.serve("--min-replica-count=2", "--required-replica-count=1", "--max-replica-count=3", "--autoscaling-metric-specs=request-counts-per-minute=500")
	c.AwaitReplicas(there+"/endpoints/e/deployedModels/11", 2)
	holds(t, g.ai("endpoints describe e --format=json"), "[trafficSplit,deployedModels.0.status.availableReplicaCount]", `[{"11": 100}, 2]`)

	g.write("request.json", `{"instances": ["a", 2]}`)
	holds(t, g.ai("endpoints predict e --json-request=request.json --format=json"), "[predictions,deployedModelId]", `[["a", 2], "11"]`)

	_, err := g.tryAI("endpoints deploy-model e --model=m --display-name=gpu --machine-type=a3-ultragpu-8g --traffic-split=0=100")
	rigtest.Contains(t, fmt.Sprint(err), `deployment "gpu" cannot run`)
	g.ai("models upload --parent-model="+there+"/models/m --display-name=Echo --version-aliases=next --container-image-uri= --container-args=-tag=second",
		"--container-command="+rigtest.TestServer(t))
	holds(t, g.ai("models list-version m --format=json"), "#.versionAliases", `[["default"], ["next"]]`)
	g.ai("endpoints deploy-model e --model=m@next --display-name=green --deployed-model-id=12 --traffic-split=0=10,11=90")
	g.ai("endpoints update e --traffic-split=12=100 --update-labels=tier=gold")
	holds(t, g.ai("endpoints raw-predict e --request=@request.json"), "server.tag", `"second"`)
	holds(t, g.ai("endpoints list --format=json"), "#.labels", `[{"team": "red", "tier": "gold"}]`)

	g.ai("endpoints undeploy-model e --deployed-model-id=11")
	g.ai("endpoints undeploy-model e --deployed-model-id=12")
	g.ai("endpoints delete e")
	g.ai("models delete m")
	_, err = g.tryAI("models describe m")
	rigtest.Contains(t, fmt.Sprint(err), "NOT_FOUND", "does not exist")
}

func TestTerraformImportsWhatGcloudMadeAndSeesWhatItChanges(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	g, tf := newGcloud(t, c), c.Terraform("testdata/imported")
	g.serve()
	server, pid := "-var=server="+rigtest.TestServer(t), c.Ask(there+"/endpoints/e").PID
	rigtest.Contains(t, rigtest.Run(t, tf, "apply", "-auto-approve", server), "3 imported, 0 added, 0 changed, 0 destroyed")

	g.ai("endpoints update e --display-name=Other")
	// Only gcloud's beta component has a command for this.
	op := rigtest.Must(c.Send(http.MethodPost, "/v1/"+there+"/endpoints/e:mutateDeployedModel",
		`{"deployedModel": {"id": "11", "dedicatedResources": {"maxReplicaCount": 4}}, "updateMask": "dedicatedResources.maxReplicaCount"}`))(t)
	holds(t, gjson.Parse(rigtest.Must(c.Send(http.MethodPost, "/v1/"+gjson.Get(op.Body, "name").Str+":wait", ""))(t).Body), "done", "true")
	rigtest.Contains(t, rigtest.Run(t, tf, "apply", "-auto-approve", server), `"Other" -> "Echo"`, `- autoscaling_spec = "inline@`, "0 added, 2 changed")
	holds(t, g.ai("endpoints describe e --format=json"), "[displayName,deployedModels.0.dedicatedResources.maxReplicaCount]", `["Echo", 1]`)
	equal(t, c.Ask(there+"/endpoints/e").PID, pid)
}

func TestThePythonSDKTakesAModelThroughItsLife(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"grpc", "rest"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			cert, key, _ := rigtest.LoopbackCertificate(t)
			c := rigtest.Start(t, "--tls-cert", cert, "--tls-key", key)
			python := newShell(t, c, "EBB_TOKEN="+c.Token, "REQUESTS_CA_BUNDLE="+cert, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="+cert)
			rigtest.Contains(t, python.run(tool("python-sdk/bin/python"), rigtest.Must(filepath.Abs("testdata/sdk.py"))(t),
				transport, strings.TrimPrefix(c.Address, "https://"), rigtest.TestServer(t)), "all steps passed")
		})
	}
}

func TestGooglesProviderManagesAnEndpoint(t *testing.T) {
	t.Parallel()
	c, terraform := rigtest.Start(t), rigtest.Must(rigtest.TerraformCLI())(t)
	s := newShell(t, c, "TF_CLI_CONFIG_FILE=terraformrc", "TF_CLI_ARGS=-no-color", "TF_VAR_address="+c.Address, "TF_VAR_token="+c.Token)
	s.write("terraformrc", fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", tool("terraform-google/plugins")))
	s.write("main.tf", string(rigtest.Must(os.ReadFile("testdata/google/main.tf"))(t)))
	const name ebb.Name = "projects/p/locations/us-central1/endpoints/tf"

	s.run(terraform, "init")
	s.run(terraform, "apply", "-auto-approve", "-var=team=red")
	c.MustDeploy(name, ebb.DeployedModel{Settings: ebb.Settings{Model: c.Model("m").VersionName}})
	rigtest.Contains(t, s.run(terraform, "apply", "-auto-approve", "-var=team=blue"), "0 added, 1 changed")
	e := rigtest.Must(client.Get[ebb.Endpoint](t.Context(), c.Client, name))(t)
	equal(t, []string{e.DisplayName, e.Labels["team"]}, []string{"blue's endpoint", "blue"})
	c.Ask(name) // the update left its traffic alone
	s.run(terraform, "plan", "-detailed-exitcode", "-var=team=blue")

	rigtest.Must(c.Finish(c.Undeploy(t.Context(), e.Traffic.Targets[0].DeployedModel)))(t)
	s.run(terraform, "destroy", "-auto-approve", "-var=team=blue")
	_, err := client.Get[ebb.Endpoint](t.Context(), c.Client, name)
	equal(t, ebb.CodeOf(err), ebb.NotFound)
}

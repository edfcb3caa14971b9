package provider_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func (w world) example(name string) rig.Terraform {
	w.t.Helper()
	return w.Terraform(filepath.Join(rigtest.Root(), "examples", name))
}

func (w world) apply(tf rig.Terraform, args ...string) string {
	w.t.Helper()
	return rigtest.Run(w.t, tf, append([]string{"apply", "-auto-approve"}, args...)...)
}

// fails returns the output of a command that must fail, with wrapped lines joined.
func (w world) fails(tf rig.Terraform, args ...string) string {
	w.t.Helper()
	output, err := tf.Command(w.t.Context(), args...).CombinedOutput()
	if err == nil {
		w.t.Errorf("terraform %s succeeded", args)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

// planIsEmpty returns the plan's output, and fails the test if it would change anything.
func (w world) planIsEmpty(tf rig.Terraform, args ...string) string {
	w.t.Helper()
	return rigtest.Run(w.t, tf, append([]string{"plan", "-detailed-exitcode"}, args...)...)
}

func (w world) identifiesFrench() {
	w.t.Helper()
	reply := rigtest.Must(w.Predict(rigtest.Here+"/endpoints/langid", `{"instances": ["Nous partons demain avec les enfants"]}`))(w.t)
	if reply.Status != http.StatusOK || !strings.Contains(reply.Body, `"language":"fr"`) {
		w.t.Errorf("got %+v", reply)
	}
}

var plainExamples = []string{"quickstart", "demand", "canary", "automatic"}

func TestExamplesApplyServeAndDestroy(t *testing.T) {
	t.Parallel()
	for _, name := range plainExamples {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			tf := w.example(name)
			if output := w.apply(tf); strings.Contains(output, "Warning") {
				t.Errorf("it warns: %s", output)
			}
			w.identifiesFrench()
			w.planIsEmpty(tf)
			w.apply(tf, "-destroy")
			if left := w.deployments(); len(left) > 0 {
				t.Errorf("destroy left %+v", left)
			}
		})
	}
}

func TestPartialDeploymentWarnsAndItsCheckPassesOnceItIsWhole(t *testing.T) {
	w := start(t)
	tf := w.example("partial-check")
	rigtest.Contains(t, w.apply(tf), "Warning: Partial deployment", "Check block assertion failed", `2 of 3 replicas ready; pool "small": it is full`)
	w.identifiesFrench()
	rigtest.Contains(t, w.planIsEmpty(tf), "Check block assertion failed")

	w.apply(tf, "-var", "pool_size=3")
	w.AwaitReplicas(w.only().Name, 3)
	if output := w.planIsEmpty(tf, "-var", "pool_size=3"); strings.Contains(output, "Warning") {
		t.Errorf("it still warns: %s", output)
	}
}

func TestPostconditionFailsTheApplyAndTheDeploymentServes(t *testing.T) {
	w := start(t)
	tf := w.example("partial-postcondition")
	output, err := tf.Command(t.Context(), "apply", "-auto-approve").CombinedOutput()
	if err == nil || !says("Not at full strength: 2 of 3 replicas ready").Match(output) {
		t.Errorf("got %v: %s", err, output)
	}
	w.identifiesFrench()

	w.apply(tf, "-var", "pool_size=3", "-target=ebb_pool.small")
	w.AwaitReplicas(w.only().Name, 3)
	w.planIsEmpty(tf, "-var", "pool_size=3")
}

func TestPlanWarnsWhenMaximaExceedTheQuota(t *testing.T) {
	w := start(t)
	tf := w.example("quota")
	const warning = `need at least 4 at their max_replica_count, and quota vCPUs in project "default" is 2`
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"), warning) // before any of it exists
	w.apply(tf)
	w.identifiesFrench()
	rigtest.Contains(t, w.planIsEmpty(tf), warning)
}

func TestExpiredDeploymentIsNotCreatedAgainAndHasAUsageRecord(t *testing.T) {
	w := start(t)
	tf := w.example("flex-start")
	w.apply(tf, "-var", "runtime=4s")
	w.awaitExpiry()
	rigtest.Contains(t, w.planIsEmpty(tf, "-var", "runtime=4s"), "Deployment has expired", "recreate_on_expiry")
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"), "must be replaced", "An expired deployment will run again")

	usage := rigtest.Must(client.List[ebb.Usage](t.Context(), w.Client, "projects/default/usage"))(t)
	if len(usage) == 0 || usage[0].Seconds > 4 || usage[0].Cost <= 0 || usage[0].Machine.Type != "e2-small" || !usage[0].Preemptible {
		t.Errorf("the usage is %+v", usage)
	}
}

func (w world) awaitExpiry() {
	w.t.Helper()
	rigtest.Eventually(w.t, func() error {
		if d := w.only(); d.State != ebb.Expired || len(w.Replicas(d.Name)) > 0 {
			return fmt.Errorf("it is %s", d.State)
		}
		return nil
	})
}

func readAll(t *testing.T, pattern string) (text string) {
	for _, file := range rigtest.Must(filepath.Glob(filepath.Join(rigtest.Root(), pattern)))(t) {
		text += string(rigtest.Must(os.ReadFile(file))(t))
	}
	return text
}

func TestReferenceExamplesPlan(t *testing.T) {
	w := start(t)
	// What the examples take for granted.
	w.Model("chat")
	w.Endpoint("chat")
	rigtest.Create(w.API, ebb.KindSpec, "office-hours", ebb.AutoscalingSpec{})
	rigtest.Create(w.API, ebb.KindPool, "basement", ebb.Pool{})
	config := model("churn") + model("stable") + deployment("stable") + model("canary") + deployment("canary") +
		readAll(t, "examples/resources/*/resource.tf") + readAll(t, "examples/data-sources/*/data-source.tf") +
		readAll(t, "examples/ephemeral-resources/*/*.tf")
	output := rigtest.Run(t, w.Terraform(w.folder(config)), "plan", "-var=hf_token=hf_example")
	rigtest.Contains(t, output, `machine_type = "g2-standard-12"`, `chat_url = "`+w.EndpointURL(chat))
	imports := readAll(t, "examples/resources/*/import.sh")
	for _, name := range typeNames(t) {
		rigtest.Contains(t, output, "# "+name+".")
		rigtest.Contains(t, imports, "terraform import "+name+".")
	}
	rigtest.Contains(t, rigtest.Run(t, w.example("provider"), "plan"), "No changes")
}

// The examples that need Docker, GPUs or hosts are run by the suites that have those.
func TestEveryExampleIsNamedByATest(t *testing.T) {
	var tests string
	for _, pattern := range []string{"provider", "controller", "controller/*", "controller/*/*", "controller/*/*/*", "internal/*", "examples/*"} {
		tests += readAll(t, pattern+"/*_test.go")
	}
	for _, file := range rigtest.Must(filepath.Glob(filepath.Join(rigtest.Root(), "examples/*/*.tf")))(t) {
		name := filepath.Base(filepath.Dir(file))
		if !slices.Contains(plainExamples, name) && !regexp.MustCompile(`(example\("|"examples/|"examples", ")`+name+`"`).MatchString(tests) {
			t.Errorf("no test applies or plans examples/%s", name)
		}
	}
}

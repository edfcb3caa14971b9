package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestFromAnEmptyControllerToAPredictionInOneApply(t *testing.T) {
	w := start(t)
	config := model("chat", "-tag", "one") + endpoint + deployment("chat")
	w.run(
		resource.TestStep{Config: config, Check: all(
			w.answers("one"), has(deployed, "state", "DEPLOYED"), has(deployed, "status_message", ""),
			has(deployed, "available_replica_count", "1"), has(deployed, "target_replica_count", "1"),
		)},
		importsCleanly(deployed),
		resource.TestStep{
			PreConfig: func() { rigtest.Must(w.Finish(w.Undeploy(t.Context(), w.only().Name)))(t) },
			Config:    config, ConfigPlanChecks: plans(deployed, plancheck.ResourceActionCreate), Check: w.answers("one"),
		},
	)
}

func TestDestroyLeavesAnEndpointThatWasMadeElsewhere(t *testing.T) {
	w := start(t)
	w.Endpoint("chat")
	w.run(resource.TestStep{
		Config: model("chat") + fmt.Sprintf("resource \"ebb_deployed_model\" \"chat\" {\n endpoint = %q\n model = ebb_model.chat.version_name\n}", chat),
		Check:  w.answers(""),
	})
	rigtest.Must(client.Get[ebb.Endpoint](t.Context(), w.Client, chat))(t)
}

func TestTheAutoscalerNeverMakesADiff(t *testing.T) {
	w, busy := start(t), filepath.Join(t.TempDir(), "busy")
	config := model("chat", "-burn-cue", busy) + endpoint + spec("s", "max_replica_count = 2") +
		deployment("chat", withSpec, `machine_spec = { machine_type = "e2-micro" }`)
	w.run(
		resource.TestStep{Config: config},
		resource.TestStep{Config: config, PlanOnly: true, PreConfig: func() {
			rigtest.Touch(t, busy)
			w.AwaitReplicas(w.only().Name, 2)
		}},
		resource.TestStep{Config: config, PlanOnly: true, PreConfig: func() {
			if err := os.Remove(busy); err != nil {
				t.Fatal(err)
			}
		}},
		resource.TestStep{Config: config, PlanOnly: true, PreConfig: func() { w.AwaitReplicas(w.only().Name, 1) }},
	)
}

func TestFailedDeployShowsTheLogAndLeavesNothing(t *testing.T) {
	w := start(t)
	w.run(
		resource.TestStep{
			Config:      model("chat", "-crash", "CUDA out of memory") + endpoint + deployment("chat", `timeouts = { create = "3s" }`),
			ExpectError: says(`deployment "chat"`, "0 of 1 replicas ready", "exited with status 3", "CUDA out of memory"),
		},
		resource.TestStep{
			PreConfig: func() {
				if left := w.deployments(); len(left) > 0 {
					t.Errorf("left: %+v", left)
				}
			},
			Config: model("chat") + endpoint + deployment("chat"), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionCreate),
		},
	)
}

func TestNewMachineReplacesWithoutAGap(t *testing.T) {
	w := start(t)
	on := func(machine string) string {
		return model("chat") + endpoint + deployment("chat", "machine_spec = "+machine, createBeforeDestroy)
	}
	begin, end := w.underLoad()
	w.run(
		resource.TestStep{Config: on("null")},
		resource.TestStep{Config: on(`{ machine_type = "n1-standard-2" }`), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionUpdate)},
		resource.TestStep{Config: on(`{ machine_type = "N1-Standard-2" }`), PlanOnly: true},
		resource.TestStep{
			PreConfig: begin, Config: on(`{ machine_type = "e2-small" }`), Check: end,
			ConfigPlanChecks: plans(deployed, plancheck.ResourceActionCreateBeforeDestroy),
		},
	)
}

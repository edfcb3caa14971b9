package provider_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var inPlace = plans(deployed, plancheck.ResourceActionUpdate)

func TestEveryScalingFieldChangesInPlaceAndDriftIsRepaired(t *testing.T) {
	w := start(t)
	var pid int
	unmoved := func(check func(ebb.Scaling) bool) resource.TestCheckFunc {
		return do(func() {
			d := w.only()
			if pid = cmp.Or(pid, w.Ask(chat).PID); !check(d.Scaling) || !rigtest.Alive(pid) {
				t.Errorf("got %+v; the first replica lives: %v", d, rigtest.Alive(pid))
			}
		})
	}
	zero := stack("min_replica_count = 0", "max_replica_count = 3", "initial_replica_count = 2",
		`scale_to_zero = { min_scaleup_period = "2h", idle_scaledown_period = "3h", hold_timeout = "1m", disable_auto_undeploy = true }`)
	partial := stack("min_replica_count = 2", "max_replica_count = 4", "required_replica_count = 1",
		`metrics = [{ name = "request-counts-per-minute", target = 5000 }]`)
	isPartial := func(s ebb.Scaling) bool {
		return s.Min() == 2 && s.Max() == 4 && s.Required() == 1 && len(s.Metrics) == 1
	}
	w.run(
		resource.TestStep{Config: stack(), Check: unmoved(func(s ebb.Scaling) bool { return s.Max() == 1 })},
		resource.TestStep{Config: zero, ConfigPlanChecks: inPlace, Check: unmoved(func(s ebb.Scaling) bool {
			return s.Min() == 0 && s.Initial() == 2 && s.Zero().HoldTimeout.String() == "1m" && s.Zero().DisableAutoUndeploy
		})},
		resource.TestStep{Config: partial, ConfigPlanChecks: inPlace, Check: unmoved(isPartial)},
		resource.TestStep{
			PreConfig: func() {
				outside := ebb.Settings{Scaling: ebb.Scaling{MaxReplicaCount: 9}}
				rigtest.Must(w.Finish(w.UpdateDeployment(t.Context(), w.only().Name, outside, ebb.Mask{"scaling.max_replica_count"}, 0)))(t)
			},
			Config: partial, ConfigPlanChecks: inPlace, Check: unmoved(isPartial),
		},
	)
}

func TestSwappingSpecsAndDeletingTheOldOneTakesOneApply(t *testing.T) {
	w := start(t)
	using := func(label, count, machine string) string {
		return model("chat") + endpoint + spec(label, "min_replica_count = "+count) +
			deployment("chat", "autoscaling_spec = ebb_autoscaling_spec."+label+".revision", fmt.Sprintf("machine_spec = { machine_type = %q }", machine))
	}
	w.run(
		resource.TestStep{Config: using("old", "1", "e2-small")},
		resource.TestStep{Config: using("new", "2", "e2-small"), ConfigPlanChecks: inPlace, Check: has(deployed, "available_replica_count", "2")},
		resource.TestStep{
			Config: using("newer", "3", "e2-medium"), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionReplace),
			Check: all(has(deployed, "available_replica_count", "3"), w.answers("")),
		},
		resource.TestStep{
			Config:           model("chat") + endpoint + deployment("chat", `machine_spec = { machine_type = "e2-medium" }`),
			ConfigPlanChecks: inPlace, Check: has(deployed, "target_replica_count", "1"),
		},
	)
}

func TestFailedChangeLeavesThePreviousSettingsInStateAndInForce(t *testing.T) {
	w := start(t)
	config := func(lines ...string) string {
		return model("chat") + endpoint + spec("s", lines...) + "resource \"ebb_quota\" \"q\" { vcpus = 4 }\n" +
			deployment("chat", withSpec, `timeouts = { update = "2s" }`)
	}
	w.run(
		resource.TestStep{Config: config()},
		resource.TestStep{Config: config("min_replica_count = 3"), ExpectError: says("of 3 replicas ready", "quota vCPUs", "previous settings stay in force")},
		resource.TestStep{
			PreConfig: func() { w.AwaitReplicas(w.only().Name, 1) },
			Config:    config("min_replica_count = 3", "required_replica_count = 2"), ConfigPlanChecks: inPlace,
			Check: all(
				has(deployed, "state", "DEPLOYED"), has(deployed, "available_replica_count", "2"), has(deployed, "target_replica_count", "3"),
				resource.TestMatchResourceAttr(deployed, "status_message", says("2 of 3 replicas ready; quota vCPUs")),
			),
		},
	)
}

func TestNewVersionRollsInPlaceAndABrokenOneIsRolledBack(t *testing.T) {
	w := start(t)
	version := func(args ...string) string {
		return model("chat", args...) + endpoint + spec("s", "min_replica_count = 2") + deployment("chat", withSpec)
	}
	begin, end := w.underLoad()
	w.run(
		resource.TestStep{Config: version("-tag", "one")},
		resource.TestStep{PreConfig: begin, Config: version("-tag", "two"), ConfigPlanChecks: inPlace, Check: w.answers("two")},
		resource.TestStep{Config: version("-crash", "bad weights"), ExpectError: says("version 3 failed to start", "bad weights")},
		resource.TestStep{RefreshState: true, ExpectNonEmptyPlan: true, Check: all(w.answers("two"), has(deployed, "model", string(rigtest.Here)+"/models/chat@2"))},
		resource.TestStep{Config: version("-tag", "four"), ConfigPlanChecks: inPlace, Check: all(w.answers("four"), end)},
	)
}

func TestAutomaticResourcesAndLoggingChangeInPlace(t *testing.T) {
	w := start(t)
	config := func(lines ...string) string { return model("chat") + endpoint + deployment("chat", lines...) }
	// Output is in order, so once the later line is in the log, the earlier one would be too.
	logs := func(line string) {
		rigtest.Must(w.Predict(chat, fmt.Sprintf(`{"instances": [1], "parameters": {"log": %q}}`, line)))(t)
	}
	w.run(
		resource.TestStep{Config: config("automatic_resources = {}")},
		resource.TestStep{
			Config:           config("automatic_resources = { max_replica_count = 1 }", "container_logging = false"),
			ConfigPlanChecks: inPlace, Check: do(func() { logs("private") }),
		},
		resource.TestStep{Config: config("automatic_resources = { max_replica_count = 1 }"), ConfigPlanChecks: inPlace, Check: do(func() {
			logs("public")
			rigtest.Eventually(t, func() error {
				text := fmt.Sprint(rigtest.Must(client.List[ebb.ReplicaLog](t.Context(), w.Client, w.only().Name+"/logs"))(t))
				if !strings.Contains(text, "public") || strings.Contains(text, "private") {
					return fmt.Errorf("the log is %s", text)
				}
				return nil
			})
		})},
		importsCleanly(deployed),
		resource.TestStep{Config: config(), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionReplace)},
	)
}

func TestExpiredDeploymentRunsAgainOnlyWhenAsked(t *testing.T) {
	w := start(t)
	config := func(lines ...string) string {
		return model("chat") + endpoint + deployment("chat", append(lines, `flex_start = { max_runtime_duration = "3s" }`)...)
	}
	tf := w.Terraform(w.folder(config()))
	w.apply(tf)
	w.awaitExpiry()
	first := w.only().Name

	w.write(tf.Dir, config(`display_name = "edited"`))
	w.apply(tf)
	if d := w.only(); d.State != ebb.Expired || d.DisplayName != "edited" || len(w.Replicas(d.Name)) > 0 {
		t.Errorf("after an edit: %+v", d)
	}
	w.write(tf.Dir, config("recreate_on_expiry = true"))
	rigtest.Contains(t, w.apply(tf), "1 added, 0 changed, 1 destroyed")
	if w.only().Name == first {
		t.Error("it was not deployed again")
	}
}

func TestReplacingAServingDeploymentWarns(t *testing.T) {
	w := start(t)
	tf := w.Terraform(w.folder(model("chat") + endpoint + deployment("chat")))
	w.apply(tf)
	w.write(tf.Dir, model("chat")+endpoint+deployment("chat", `machine_spec = { machine_type = "e2-small" }`, `pools = ["typo"]`))
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"),
		"A serving deployment will be replaced", "because machine_spec changes", "create_before_destroy", `Pool "typo" does not exist`)
}

// interrupt presses Ctrl-C in an apply once the only deployment has this many replicas.
func (w world) interrupt(tf rig.Terraform, replicas int) {
	w.t.Helper()
	apply := tf.Command(w.t.Context(), "apply", "-auto-approve")
	if err := apply.Start(); err != nil {
		w.t.Fatal(err)
	}
	rigtest.Eventually(w.t, func() error {
		if all := w.deployments(); len(all) != 1 || len(w.Replicas(all[0].Name)) != replicas {
			return fmt.Errorf("have %+v", all)
		}
		return nil
	})
	if err := apply.Process.Signal(os.Interrupt); err != nil || apply.Wait() == nil {
		w.t.Fatalf("the apply was not interrupted: %v", err)
	}
}

func TestInterruptedDeployStaysInStateAndDestroyCancelsIt(t *testing.T) {
	w := start(t)
	tf := w.Terraform(w.folder(model("chat", "-start-cue", filepath.Join(t.TempDir(), "never")) + endpoint + deployment("chat")))
	w.interrupt(tf, 1)
	rigtest.Contains(t, rigtest.Run(t, tf, "show"), "(tainted)", string(w.only().Name))

	w.apply(tf, "-destroy")
	if left := rigtest.Must(os.ReadDir(filepath.Join(w.DataDir, "replicas")))(t); len(left)+len(w.deployments()) > 0 {
		t.Errorf("destroy left %v and %+v", left, w.deployments())
	}
}

func TestInterruptedChangeIsUndoneSoTheNextApplyCanRun(t *testing.T) {
	w := start(t)
	version := func(args ...string) string { return model("chat", args...) + endpoint + deployment("chat") }
	tf := w.Terraform(w.folder(version("-tag", "one")))
	w.apply(tf)
	w.write(tf.Dir, version("-start-cue", filepath.Join(t.TempDir(), "never")))
	w.interrupt(tf, 2)

	w.write(tf.Dir, version("-tag", "three"))
	w.apply(tf)
	if tag := w.Ask(chat).Tag; tag != "three" {
		t.Errorf("%q answered", tag)
	}
}

package provider_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestModulePassesItsOwnTestsAndItsExampleServes(t *testing.T) {
	w := start(t)
	tf := w.example("terraform-ebb-model")
	rigtest.Contains(t, rigtest.Run(t, tf, "test"), "8 passed, 0 failed")

	tf.Dir = filepath.Join(tf.Dir, "examples", "canary")
	rigtest.Run(t, tf, "init")
	w.apply(tf, "-var", "canary_percent=10")
	w.identifiesFrench()
	rigtest.Contains(t, w.fails(tf, "apply", "-auto-approve"), "must have 0% or 100% of the traffic")
	if left := w.deployments(); len(left) != 2 {
		t.Errorf("the refused apply left %+v", left)
	}
}

func TestModuleTakesACanaryToPromotionAndANewMachineWithoutLosingARequest(t *testing.T) {
	w := start(t)
	config := func(tag, machine, canary string) string {
		return fmt.Sprintf(`module "chat" {
  source       = %q
  name         = "chat"
  container    = { command = [local.server], args = ["-tag", %q] }
  machine_spec = { machine_type = %q }
  canary       = %s
}`, filepath.Join(rigtest.Root(), "examples", "terraform-ebb-model"), tag, machine, canary)
	}
	tf := w.Terraform(w.folder(config("one", "e2-small", "null")))
	w.apply(tf)
	begin, end := w.underLoad()
	begin()
	for _, step := range []struct{ config, changes, answer string }{
		{config("one", "e2-small", `{ percent = 100, container = { args = ["-tag", "two"] } }`), "3 added, 1 changed, 0 destroyed", "two"},
		{config("two", "e2-small", "null"), "0 added, 3 changed, 3 destroyed", "two"},
		{config("three", "e2-medium", "null"), "1 added, 2 changed, 1 destroyed", "three"},
	} {
		w.write(tf.Dir, step.config)
		rigtest.Contains(t, w.apply(tf), step.changes)
		if tag := w.Ask(chat).Tag; tag != step.answer {
			t.Errorf("after %s, %q answers", step.changes, tag)
		}
	}
	if err := end(nil); err != nil {
		t.Error(err)
	}
	w.planIsEmpty(tf)
}

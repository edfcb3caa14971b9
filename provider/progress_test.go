package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestLogSaysWhatADeployWaitsFor(t *testing.T) {
	w, dir := start(t), t.TempDir()
	cue, log := filepath.Join(dir, "loaded"), filepath.Join(dir, "log")
	apply := w.Terraform(w.folder(model("chat", "-start-cue", cue)+endpoint+deployment("chat"))).Command(t.Context(), "apply", "-auto-approve")
	apply.Env = append(apply.Env, "TF_LOG_PROVIDER=INFO", "TF_LOG_PATH="+log)
	rigtest.Must(t, apply.Start())(t)
	rigtest.Eventually(t, func() error {
		if text, _ := os.ReadFile(log); !says("[INFO]", "DEPLOY: 0 of 1 replicas ready; 1 starting", "deployedModels/").Match(text) {
			return fmt.Errorf("the log is %s", text)
		}
		return nil
	})
	rigtest.Touch(t, cue)
	rigtest.Must(t, apply.Wait())(t)
}

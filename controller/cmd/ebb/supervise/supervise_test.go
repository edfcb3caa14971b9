package supervise_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestSupervisorStartsBeforeTheLargePackages(t *testing.T) {
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), rigtest.Ebb(t), args...)
		cmd.Env = []string{"GODEBUG=inittrace=1"}
		output, _ := cmd.CombinedOutput() // a supervisor fails without a job
		return string(output)
	}
	whole, early := run("--version"), run(supervisor.Command, t.TempDir())
	rigtest.Contains(t, early, "job.json")
	for _, large := range []string{"aiplatformpb", "k8s.io/api/core/v1", "service/s3 "} {
		if rigtest.Contains(t, whole, large); strings.Contains(early, large) {
			t.Errorf("a supervisor initialises %s", large)
		}
	}
}

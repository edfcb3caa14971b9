package gpu_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu/gputest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestReplicaMovesOffAGPUThatFallsOffTheBus(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA L4", "NVIDIA L4")
	c := rigtest.StartWithEnv(t, library.Env())
	endpoint := c.Endpoint("e")
	d := ebb.DeployedModel{Settings: ebb.Settings{Model: c.Model("m").VersionName}}
	d.MachineSpec = &ebb.MachineSpec{MachineType: "g2-standard-4"}
	c.MustDeploy(endpoint, d)
	onGPU := func(index int) bool {
		return strings.Contains(c.Ask(endpoint).Env["CUDA_VISIBLE_DEVICES"], gputest.UUID(index))
	}
	if !onGPU(0) {
		t.Fatal("it did not start on the first GPU")
	}
	library.Lose(0)
	rigtest.Eventually(t, func() error {
		if !onGPU(1) {
			return errors.New("it is still on the lost GPU")
		}
		return nil
	})
	rigtest.Contains(t, c.Log(), "taking a GPU out of use", "GPU is lost")
}

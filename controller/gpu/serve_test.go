package gpu_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu/gputest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func onL4(m ebb.Model, high int, metrics ...ebb.Metric) ebb.DeployedModel {
	d := ebb.DeployedModel{Settings: ebb.Settings{Model: m.VersionName, Scaling: ebb.Scaling{MaxReplicaCount: high, Metrics: metrics}}}
	d.MachineSpec = &ebb.MachineSpec{MachineType: "g2-standard-4"}
	return d
}

func awaitText(t *testing.T, read func() string, part string) {
	t.Helper()
	rigtest.Eventually(t, func() error {
		if text := read(); !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from %q", part, text)
		}
		return nil
	})
}

func TestWithoutADriverTheControllerServesAndSaysItHasNoGPUs(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t)
	rigtest.Touch(t, library.Path()) // hides any real one
	c := rigtest.StartWithEnv(t, library.Env())
	rigtest.Contains(t, c.Log(), "this machine has no GPUs", "driver was not found")

	model, endpoint := c.Model("m"), c.Endpoint("e")
	_, err := c.Finish(c.Deploy(t.Context(), endpoint, onL4(model, 1), 0))
	rigtest.Contains(t, fmt.Sprint(err), "it has no GPUs", "driver was not found", "needs 1 NVIDIA_L4")
	c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName}})
	if gpus, set := c.Ask(endpoint).Env[gpu.VisibleDevices]; !set || gpus != "" {
		t.Errorf("a replica without GPUs has %s=%q, set: %v", gpu.VisibleDevices, gpus, set)
	}
}

func TestNextReplicaWaitsForTheOldOnesGPUMemory(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA L4")
	c := rigtest.StartWithEnv(t, library.Env())
	model, first, second := c.Model("m"), c.Endpoint("first"), c.Endpoint("second")
	old := c.MustDeploy(first, onL4(model, 1))
	library.SetMemory(0, 20<<30)
	pid := c.Ask(first).PID

	rigtest.Must(c.Undeploy(t.Context(), old))(t)
	awaitText(t, func() string { return fmt.Sprint(rigtest.Alive(pid)) }, "false")
	op := rigtest.Must(c.Deploy(t.Context(), second, onL4(model, 1), 0))(t)
	awaitText(t, func() string { return c.Deployment(op.Target).Status.Message }, "0 of its 1 NVIDIA_L4 are free")

	library.SetMemory(0, 0)
	rigtest.Must(c.Finish(op, nil))(t)
	if got := c.Ask(second).Env[gpu.VisibleDevices]; got != gputest.UUID(0) || strings.Contains(c.Log(), "still in use") {
		t.Errorf("the next replica has the GPU %q; the wait should have ended with the memory being freed", got)
	}
}

func TestDeploymentScalesOnItsPoolsDCGMExporter(t *testing.T) {
	t.Parallel()
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "DCGM_FI_DEV_GPU_UTIL{UUID=%q} 90\nDCGM_FI_DEV_GPU_UTIL{UUID=%q} 10\n", gputest.UUID(0), gputest.UUID(1))
	}))
	t.Cleanup(exporter.Close)
	c := rigtest.StartWithEnv(t, gputest.Build(t, "NVIDIA L4", "NVIDIA L4").Env())
	rigtest.Create(c.API, ebb.KindPool, ebb.BuiltInPool, ebb.Pool{DCGMExporterURL: exporter.URL})
	c.AwaitReplicas(c.MustDeploy(c.Endpoint("e"), onL4(c.Model("m"), 4, ebb.Metric{Name: ebb.MetricDCGM, Target: 60})), 2)
}

func TestExampleScalesOnDutyCycleUntilItsPoolRunsOutOfGPUs(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA H100 80GB HBM3", "NVIDIA H100 80GB HBM3", "NVIDIA H100 80GB HBM3")
	library.SetBusy(0, 100) // somebody else's
	c := rigtest.StartWithEnv(t, library.Env())
	tf := c.Terraform(filepath.Join(rigtest.Root(), "examples/gpu"))
	vars := []string{"-var=accelerator_type=NVIDIA_H100_80GB", `-var=gpus=["2","1"]`, fmt.Sprintf("-var=command=[%q]", rigtest.TestServer(t))}
	rigtest.Run(t, tf, append([]string{"apply", "-auto-approve"}, vars...)...)
	endpoint := ebb.KindEndpoint.Name(rigtest.Here, "encoder")
	d := rigtest.Must(client.List[ebb.DeployedModel](t.Context(), c.Client, endpoint+"/deployedModels"))(t)[0].Name
	if got := c.Ask(endpoint).Env[gpu.VisibleDevices]; got != gputest.UUID(2) {
		t.Errorf("the replica has the GPU %q", got)
	}

	library.SetBusy(1, 80)
	library.SetBusy(2, 80)
	awaitText(t, func() string { return c.Deployment(d).Status.Message }, `2 of 3 replicas ready; pool "gpus": 0 of its 2 NVIDIA_H100_80GB are free`)
	rigtest.Run(t, tf, append([]string{"plan", "-detailed-exitcode"}, vars...)...)
	library.SetBusy(1, 10)
	library.SetBusy(2, 10)
	c.AwaitReplicas(d, 1)
}

func TestThirtyModelsApplyAndServeOnTwoGPUs(t *testing.T) {
	t.Parallel()
	c := rigtest.StartWithEnv(t, gputest.Build(t, "NVIDIA L4", "NVIDIA L4").Env())
	tf := c.Terraform(filepath.Join(rigtest.Root(), "examples/many-models"))
	rigtest.Run(t, tf, "apply", "-auto-approve", "-var=evict_idle_after=200ms")

	var requests sync.WaitGroup
	for i := range 30 {
		requests.Go(func() {
			reply, err := c.Predict(ebb.KindEndpoint.Name(rigtest.Here, fmt.Sprint("model-", i)), `{"instances": ["Guten Morgen"]}`)
			if err != nil || !strings.Contains(reply.Body, `"language":"de"`) {
				t.Errorf("model %d: %+v, %v", i, reply, err)
			}
		})
	}
	requests.Wait()

	ready := 0
	for _, d := range rigtest.Must(client.List[ebb.DeployedModel](t.Context(), c.Client, "projects/default/deployedModels"))(t) {
		ready += d.Status.AvailableReplicaCount
	}
	if ready < 3 || ready > 8 {
		t.Errorf("%d replicas share the two GPUs", ready)
	}
	rigtest.Run(t, tf, "plan", "-detailed-exitcode", "-var=evict_idle_after=200ms")
}

package local_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func whole(id string) pool.Spec { return needing(id, 1, "NVIDIA_L4") }

func sharing(id string, millis int) pool.Spec {
	spec := whole(id)
	spec.Machine.GPUMillis = millis
	return spec
}

func (h *host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) remove(id string) {
	h.t.Helper()
	rigtest.Must(h.Stop(h.t.Context(), id, 0))(h.t)
	h.must(h.Release(h.t.Context(), id))
}

func (h *host) status(id string) pool.Status {
	return pool.Current(h.Watch(h.t.Context(), id))
}

func (h *host) outOfUse(index int) string { return h.Snapshot(h.t.Context()).GPUs[index].OutOfUse }

func TestSharesGoToTheTightestFitAndNeverJoinAWholeGPU(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4, l4, l4)
	h.wantGPUs(whole("a"), "GPU-0")
	h.wantGPUs(sharing("b", 500), "GPU-1")
	h.wantGPUs(sharing("c", 700), "GPU-2")
	h.reopen()
	h.wantGPUs(sharing("d", 300), "GPU-2")
	h.wantRefusal(sharing("e", 501), false, "none of its 3 NVIDIA_L4 has a share of 0.501 free")
	h.wantRefusal(whole("e"), false, "0 of its 3")
	h.remove("b")
	h.wantGPUs(whole("e"), "GPU-1")
}

func TestStopDoesNotWaitOnANeighboursMemory(t *testing.T) {
	t.Parallel()
	var d driver
	cfg := d.config(l4)
	cfg.MemoryWait = time.Hour
	h := openWith(t, cfg)
	h.wantGPUs(sharing("a", 500), "GPU-0")
	h.wantGPUs(sharing("b", 500), "GPU-0")
	d.used.Store(10 << 30)
	defer d.used.Store(0)
	ctx, cancel := context.WithTimeout(t.Context(), rigtest.Patience)
	defer cancel()
	if status, err := h.Stop(ctx, "a", 0); err != nil || status.Phase != pool.Exited {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestGPUStaysOutOfUseAcrossARestartUntilItIsPutBack(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4)
	h.wantGPUs(sharing("a", 500), "GPU-0")
	h.must(h.DisableGPU("0", "its fan rattles"))
	for range 2 {
		rigtest.Contains(t, h.status("a").Leaving, "GPU-0 is out of use: its fan rattles")
		h.wantRefusal(sharing("b", 500), false, "(GPU-0 is out of use: its fan rattles)")
		h.reopen()
	}
	h.must(h.EnableGPU("GPU-0"))
	if why := h.status("a").Leaving; why != "" {
		t.Errorf("it is still leaving: %s", why)
	}
	h.reopen()
	h.wantGPUs(sharing("b", 500), "GPU-0")
	if err := h.DisableGPU("7", ""); ebb.CodeOf(err) != ebb.NotFound {
		t.Errorf("a GPU that is not there gave %v", err)
	}
}

// faultyDriver has lost GPU-0, and cannot measure the others.
type faultyDriver struct {
	driver
	asked atomic.Bool
}

func (d *faultyDriver) Utilisation(uuid string) (float64, error) {
	if uuid == "GPU-0" {
		return 0, fmt.Errorf("GPU is lost (%w)", gpu.ErrBroken)
	}
	d.asked.Store(true)
	return 0, errors.New("not supported")
}

func TestOnlyAHardwareFaultTakesAnIdleGPUOutOfUse(t *testing.T) {
	t.Parallel()
	var d faultyDriver
	cfg := d.config(l4, l4)
	cfg.GPUs.Driver = &d
	h := openWith(t, cfg)
	rigtest.Eventually(t, func() error {
		if h.outOfUse(0) == "" || !d.asked.Load() {
			return errors.New("the GPU is in use")
		}
		return nil
	})
	h.wantGPUs(whole("a"), "GPU-1")
	h.wantRefusal(whole("b"), false, "GPU-0 is out of use: GPU is lost")
}

// fussy is a replica that fails to start on a GPU while a file of that name is in dir.
func fussy(id, dir string) pool.Spec {
	spec := whole(id)
	spec.Version.Container = worker(`[ -e ` + dir + `/$CUDA_VISIBLE_DEVICES ] && exit 1; touch up; exec sleep 1000`)
	return spec
}

func (h *host) failsToStart(spec pool.Spec, times int) {
	h.t.Helper()
	for range times {
		h.must(h.Launch(h.t.Context(), spec))
		pooltest.Await(h.t, h, spec.ID, pool.Exited)
		h.remove(spec.ID)
	}
}

func (h *host) starts(spec pool.Spec) {
	h.t.Helper()
	h.must(h.Launch(h.t.Context(), spec))
	pooltest.Await(h.t, h, spec.ID, pool.Ready)
}

func TestGPUOnWhichAloneAModelKeepsFailingIsTakenOutOfUse(t *testing.T) {
	t.Parallel()
	h, dir := openGPUs(t, l4, l4), t.TempDir()
	rigtest.Touch(t, dir+"/GPU-0")
	h.failsToStart(fussy("a", dir), 1)
	h.starts(fussy("b", dir)) // the retry moves on to GPU-1
	h.failsToStart(fussy("c", dir), 2)
	h.wantRefusal(fussy("d", dir), false, "GPU-0 is out of use: a model that starts on another GPU failed to start on it 3 times")
}

func TestFailuresThatGPUsShareCostNoGPU(t *testing.T) {
	t.Parallel()
	h, dir := openGPUs(t, l4, l4), t.TempDir()
	rigtest.Touch(t, dir+"/GPU-0")
	rigtest.Touch(t, dir+"/GPU-1")
	h.failsToStart(fussy("a", dir), 6)
	h.must(os.Remove(dir + "/GPU-0")) // the outage ends a little sooner for one
	h.starts(fussy("b", dir))
	h.failsToStart(fussy("c", dir), 1)
	if why := h.outOfUse(0) + h.outOfUse(1); why != "" {
		t.Errorf("a GPU is out of use: %s", why)
	}
}

func sized(id, machineType string) pool.Spec {
	spec := needing(id, 0, "")
	spec.Machine = ebb.MachineSpec{MachineType: machineType}.Machine()
	return spec
}

func TestHostThatReservesRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	h := openWith(t, local.Config{Reserve: true, Capacity: local.Resources{VCPUs: 2, MemoryGB: 7.2}})
	h.wantRefusal(sized("a", "n1-standard-4"), true, "it has 2 vCPUs and 7.2 GB, and a replica needs 4 vCPUs and 15 GB")
	h.starts(sized("a", "n1-standard-2")) // nominally 7.5 GB
	heir := sized("b", "e2-medium")
	heir.Replaces = "a"
	h.wantRefusal(heir, false, "2 vCPUs and 7.2 GB of its 2 vCPUs and 7.2 GB are taken")
	rigtest.Must(h.Stop(t.Context(), "a", 0))(t)
	h.starts(heir)
	h.wantRefusal(sized("c", "e2-medium"), false, "a replica needs 1 vCPUs and 4 GB")
	h.starts(sized("c", "e2-small"))
}

func TestSnapshotSaysWhatIsTakenAndSurvivesJSON(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4, t4)
	h.starts(sharing("a", 250))
	h.starts(sharing("b", 500))
	h.must(h.DisableGPU("1", ""))
	var got local.Snapshot
	h.must(json.Unmarshal(rigtest.Must(json.Marshal(h.Snapshot(t.Context())))(t), &got))
	want := []ebb.HostGPU{
		{UUID: "GPU-0", Type: "NVIDIA_L4", BookedMillis: 750, Replicas: []string{"a", "b"}},
		{Index: 1, UUID: "GPU-1", Type: "NVIDIA_TESLA_T4", OutOfUse: "it was taken out by hand"},
	}
	if !reflect.DeepEqual(got.GPUs, want) || got.Booked != (local.Resources{VCPUs: 2, MemoryGB: 8}) ||
		got.Capacity.VCPUs < 1 || got.Capacity.MemoryGB <= 0 || got.DockerProblem == "" {
		t.Errorf("got %+v", got)
	}
}

package local_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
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

const l4, t4 = "NVIDIA L4", "Tesla T4"

// driver has GPUs named GPU-0, GPU-1 and so on. GPU-n is 10n% busy.
type driver struct{ used, memoryReads atomic.Uint64 }

func (d *driver) Utilisation(uuid string) (float64, error) { return 10 * float64(uuid[4]-'0'), nil }

func (d *driver) MemoryUsed(string) (uint64, error) {
	d.memoryReads.Add(1)
	return d.used.Load(), nil
}

func (d *driver) config(models ...string) local.Config {
	found := gpu.Inventory{Driver: d}
	for i, model := range models {
		found.Devices = append(found.Devices, gpu.Device{Index: i, UUID: fmt.Sprint("GPU-", i), Name: model})
	}
	return local.Config{GPUs: &found}
}

func openGPUs(t *testing.T, models ...string) *host {
	t.Helper()
	return openWith(t, new(driver).config(models...))
}

// needing is a replica that logs the GPUs it was given.
func needing(id string, count int, model string) pool.Spec {
	spec := pooltest.Spec(id, worker(`echo "[${CUDA_VISIBLE_DEVICES-unset}]"; touch up; exec sleep 1000`))
	spec.Machine.GPUs, spec.Machine.GPUType = count, model
	return spec
}

func inPool(spec pool.Spec, settings ebb.LocalPool) pool.Spec {
	spec.Pool, spec.Settings.Local = "other", &settings
	return spec
}

func (h *host) wantGPUs(spec pool.Spec, want string) {
	h.t.Helper()
	if err := h.Launch(h.t.Context(), spec); err != nil {
		h.t.Fatal(err)
	}
	var lines []string
	rigtest.Eventually(h.t, func() error {
		if lines = rigtest.Must(h.Logs(h.t.Context(), spec.ID, 1))(h.t).Lines(); len(lines) == 0 {
			return errors.New("it has logged nothing")
		}
		return nil
	})
	if lines[0] != "["+want+"]" {
		h.t.Errorf("replica %s sees the GPUs %s, want [%s]", spec.ID, lines[0], want)
	}
}

func (h *host) wantRefusal(spec pool.Spec, never bool, says string) {
	h.t.Helper()
	err := h.Launch(h.t.Context(), spec)
	if r, ok := errors.AsType[*pool.Refusal](err); !ok || r.Never != never || !strings.Contains(r.Reason, says) {
		h.t.Errorf("got %#v, want a refusal that says %q, for good: %v", err, says, never)
	}
}

func TestGPUsAreExclusiveAcrossPools(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4, t4, l4, l4)
	h.wantGPUs(needing("a", 2, "NVIDIA_L4"), "GPU-0,GPU-2")
	h.wantRefusal(inPool(needing("b", 2, "NVIDIA_L4"), ebb.LocalPool{}), false, "1 of its 3 NVIDIA_L4 are free, and a replica needs 2")
	h.wantGPUs(inPool(needing("b", 1, "NVIDIA_L4"), ebb.LocalPool{}), "GPU-3")
	h.wantGPUs(needing("c", 1, "NVIDIA_TESLA_T4"), "GPU-1")
	h.wantGPUs(needing("d", 0, ""), "")
}

func TestRacingLaunchesNeverShareAGPU(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4, l4, l4)
	var wg sync.WaitGroup
	for i := range 12 {
		wg.Go(func() { _ = h.Launch(t.Context(), needing(fmt.Sprint("r", i), 1, "NVIDIA_L4")) })
	}
	wg.Wait()
	var held []string
	for _, id := range rigtest.Must(h.List(t.Context()))(t) {
		pooltest.Await(t, h, id, pool.Ready)
		held = append(held, rigtest.Must(h.Sample(t.Context(), id))(t).GPUs...)
	}
	if slices.Sort(held); !slices.Equal(held, []string{"GPU-0", "GPU-1", "GPU-2"}) {
		t.Errorf("the replicas hold %v", held)
	}
}

func TestPoolUsesOnlyItsOwnGPUsUnderItsOwnName(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4, l4, t4)
	mine := ebb.LocalPool{GPUs: []string{"GPU-2", "1", "01"}, AcceleratorType: "house-card"}
	h.wantRefusal(inPool(needing("a", 1, "NVIDIA_L4"), mine), true, "it has 2 HOUSE_CARD, of the machine's 2 NVIDIA_L4 and 1 NVIDIA_TESLA_T4")
	h.wantGPUs(inPool(needing("a", 2, "HOUSE_CARD"), mine), "GPU-2,GPU-1")
	h.wantRefusal(inPool(needing("b", 1, "HOUSE_CARD"), mine), false, "0 of its 2")
}

func TestGPUOfUnknownModelMatchesAny(t *testing.T) {
	t.Parallel()
	openGPUs(t, t4, "").wantGPUs(needing("a", 1, "NVIDIA_H100_80GB"), "GPU-1")
}

func TestMachineThatCouldNeverFitSaysWhatThereIs(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4, "NVIDIA GeForce RTX 4090")
	h.wantRefusal(needing("a", 2, "NVIDIA_L4"), true, "it has 1 NVIDIA_GEFORCE_RTX_4090 and 1 NVIDIA_L4, and a replica needs 2 NVIDIA_L4")
	h.wantRefusal(inPool(needing("a", 1, "NVIDIA_L4"), ebb.LocalPool{GPUs: []string{"7"}}), true, "local.gpus lists 7, which the machine does not have")
	openWith(t, local.Config{GPUs: new(gpu.None("no driver"))}).wantRefusal(needing("a", 1, "NVIDIA_L4"), true, "it has no GPUs (no driver)")
}

func TestGPUIsHeldThroughAdoptionAndStopUntilRelease(t *testing.T) {
	t.Parallel()
	h, next := openGPUs(t, l4), needing("b", 1, "NVIDIA_L4")
	h.wantGPUs(needing("a", 1, "NVIDIA_L4"), "GPU-0")
	h.reopen()
	h.wantRefusal(next, false, "0 of its 1")
	rigtest.Must(h.Stop(t.Context(), "a", 0))(t)
	h.wantRefusal(next, false, "0 of its 1")
	h.reopen()
	h.wantRefusal(next, false, "0 of its 1")
	if err := h.Release(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	h.wantGPUs(next, "GPU-0")
}

func TestReplacementTakesOverTheGPUOnlyOfAStoppedReplica(t *testing.T) {
	t.Parallel()
	h, heir := openGPUs(t, l4, l4), needing("b", 1, "NVIDIA_L4")
	second := ebb.LocalPool{GPUs: []string{"1"}}
	h.wantGPUs(inPool(needing("a", 1, "NVIDIA_L4"), second), "GPU-1")
	heir.Replaces = "a"
	h.wantRefusal(inPool(heir, second), false, "0 of its 1")
	rigtest.Must(h.Stop(t.Context(), "a", 0))(t)
	h.wantGPUs(heir, "GPU-1")
	h.wantRefusal(inPool(needing("c", 1, "NVIDIA_L4"), second), false, "0 of its 1")
}

func TestStopWaitsUntilGPUMemoryIsFreed(t *testing.T) {
	t.Parallel()
	var d driver
	d.used.Store(2 << 30) // a desktop's
	cfg := d.config(l4)
	cfg.MemoryWait = time.Hour
	h := openWith(t, cfg)
	h.wantGPUs(needing("a", 1, "NVIDIA_L4"), "GPU-0")
	d.used.Store(20 << 30)
	defer d.used.Store(0)
	h.reopen()

	ctx, cancel := context.WithTimeout(t.Context(), rigtest.Patience)
	defer cancel()
	stopped := make(chan error, 1)
	go func() {
		_, err := h.Stop(ctx, "a", 0)
		stopped <- err
	}()
	pooltest.Await(t, h, "a", pool.Exited) // at once, or requests would still be sent to it
	rigtest.Eventually(t, func() error {
		if d.memoryReads.Load() < 4 && len(stopped) == 0 {
			return errors.New("the memory is not being watched")
		}
		return nil
	})
	if len(stopped) > 0 {
		t.Fatal("Stop returned while the memory was in use")
	}
	d.used.Store(2<<30 + 1<<20)
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestStopGivesUpOnGPUMemoryThatStaysInUse(t *testing.T) {
	t.Parallel()
	var d driver
	cfg := d.config(l4)
	cfg.MemoryWait = time.Millisecond
	h := openWith(t, cfg)
	h.wantGPUs(needing("a", 1, "NVIDIA_L4"), "GPU-0")
	d.used.Store(20 << 30)
	ctx, cancel := context.WithTimeout(t.Context(), rigtest.Patience)
	defer cancel()
	if status, err := h.Stop(ctx, "a", 0); err != nil || status.Phase != pool.Exited {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestDutyCycleIsOfTheReplicasOwnGPUsAndUnknownWithoutADriver(t *testing.T) {
	t.Parallel()
	h := openGPUs(t, l4, l4, l4, l4)
	h.wantGPUs(inPool(needing("a", 2, "NVIDIA_L4"), ebb.LocalPool{GPUs: []string{"2", "3"}}), "GPU-2,GPU-3")
	await := func(duty float64, problem string) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			if s, err := h.Sample(t.Context(), "a"); err != nil || s.GPUDuty != duty || s.GPUProblem != problem {
				return errors.Join(err, fmt.Errorf("got %+v", s))
			}
			return nil
		})
	}
	await(25, "")
	h.cfg.GPUs = new(gpu.None("it was uninstalled"))
	h.reopen()
	await(0, "NVIDIA's driver is not loaded")
}

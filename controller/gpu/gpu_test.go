package gpu_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu/gputest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// A process loads the library once, so each test runs this binary again to describe what it finds.
func TestMain(m *testing.M) {
	if os.Getenv("DESCRIBE_GPUS") == "" {
		m.Run()
		return
	}
	found := gpu.Discover()
	for _, d := range found.Devices {
		busy, busyErr := found.Driver.Utilisation(d.UUID)
		used, usedErr := found.Driver.MemoryUsed(d.UUID)
		fmt.Printf("%d %s %q busy=%v,%v used=%v,%v\n", d.Index, d.UUID, d.Name, busy, busyErr, used, usedErr)
	}
	fmt.Printf("%d found; %s", len(found.Devices), found.Missing)
}

func describe(t *testing.T, library *gputest.Library, env ...string) string {
	t.Helper()
	cmd := exec.Command(rigtest.Must(os.Executable())(t))
	cmd.Env = append([]string{"DESCRIBE_GPUS=1", "GORACE=atexit_sleep_ms=0", library.Env()[0]}, env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestReadsEachGPUThroughTheLibrary(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA L4", "Tesla T4")
	library.SetBusy(1, 73)
	library.SetMemory(1, 5<<30)
	rigtest.Contains(t, describe(t, library), "2 found",
		`0 GPU-00c0ffee "NVIDIA L4" busy=0,<nil> used=0,<nil>`, `1 GPU-10c0ffee "Tesla T4" busy=73,<nil> used=5368709120,<nil>`)
}

func TestMissingFunctionDoesNotKillTheProcess(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA L4")
	library.Without("nvmlDeviceGetName", "nvmlDeviceGetUtilizationRates", "nvmlDeviceGetMemoryInfo")
	rigtest.Contains(t, describe(t, library), "1 found", `""`, "too old to report utilisation", "too old to report memory use")
	for _, function := range []string{"nvmlInit_v2", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID"} {
		library.Without(function)
		rigtest.Contains(t, describe(t, library), "0 found", "lacks "+function)
	}
}

func TestBrokenDriverSaysWhyGPUsAreMissing(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA L4", "NVIDIA L4")
	library.Lose(0)
	rigtest.Contains(t, describe(t, library), "1 GPU-10c0ffee", "1 found; GPU 0 cannot be used: GPU is lost")
	library.Unload()
	rigtest.Contains(t, describe(t, library), "0 found; NVIDIA's driver did not start: Driver Not Loaded")
	rigtest.Touch(t, library.Path())
	rigtest.Contains(t, describe(t, library), "0 found; NVIDIA's driver was not found")
}

func TestOwnVisibleDevicesAreReadAsCUDAReadsThem(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA L4", "NVIDIA L4", "NVIDIA L4")
	for list, want := range map[string]string{
		"": "", "-1": "", "GPU-": "", "2, 0": "20", "1,1": "1", "0,7,1": "0", "GPU-20c0ffee,GPU-1": "21",
	} {
		output, got := describe(t, library, gpu.VisibleDevices+"="+list), ""
		for line := range strings.Lines(output) {
			if strings.Contains(line, "busy=") {
				got += line[:1]
			}
		}
		if got != want || !strings.Contains(output, "CUDA_VISIBLE_DEVICES hides some") {
			t.Errorf("%q should leave the GPUs %q:\n%s", list, want, output)
		}
	}
}

func TestBrokenGPUsInVisibleDevicesDoNotHideThoseAfterThem(t *testing.T) {
	t.Parallel()
	library := gputest.Build(t, "NVIDIA L4", "NVIDIA L4", "NVIDIA L4", "NVIDIA L4")
	library.Lose(0)
	library.Lose(1)
	for _, list := range []string{"0,2,7,3", gputest.UUID(1) + "," + gputest.UUID(2)} {
		rigtest.Contains(t, describe(t, library, gpu.VisibleDevices+"="+list), "2 GPU-20c0ffee",
			"1 found; GPU 0 cannot be used: GPU is lost; GPU 1 cannot be used: GPU is lost; the controller's CUDA_VISIBLE_DEVICES hides some")
	}
}

func TestDriversModelNamesBecomeAcceleratorTypes(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"NVIDIA H100 80GB HBM3": "NVIDIA_H100_80GB",
		"NVIDIA H100 PCIe":      "NVIDIA_H100_80GB",
		"NVIDIA H100 NVL":       "NVIDIA_H100_NVL",
		"NVIDIA H200":           "NVIDIA_H200_141GB",
		"NVIDIA GH200 480GB":    "NVIDIA_GH200_480GB",
		"NVIDIA A100-SXM4-40GB": "NVIDIA_TESLA_A100",
		"NVIDIA A100 80GB PCIe": "NVIDIA_A100_80GB",
		"NVIDIA L4":             "NVIDIA_L4",
		"NVIDIA L40S":           "NVIDIA_L40S",
		"Tesla T4":              "NVIDIA_TESLA_T4",
		"Tesla P40":             "TESLA_P40",
		"Tesla V100-SXM2-16GB":  "NVIDIA_TESLA_V100",
		"NVIDIA B200":           "NVIDIA_B200",
		"NVIDIA GB200":          "NVIDIA_GB200",
		"":                      "",

		"NVIDIA GeForce RTX 4090":                      "NVIDIA_GEFORCE_RTX_4090",
		"NVIDIA RTX PRO 6000 Blackwell Server Edition": "NVIDIA_RTX_PRO_6000",
	} {
		if got := (gpu.Device{Name: name}).AcceleratorType(); got != want {
			t.Errorf("%q gave %q, want %q", name, got, want)
		}
	}
}

//go:build cgo && linux

package gpu

import (
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const libraryName = "libnvidia-ml.so.1"

// load runs once and never unloads the library, because go-nvml binds it through package variables.
var load = sync.OnceValue(func() Inventory {
	found, err := open()
	if err != nil {
		return None(err.Error())
	}
	return found
})

// driver is NVIDIA's management library. Nothing in it changes after open.
type driver struct {
	handles                   map[string]nvml.Device // by UUID
	hasUtilisation, hasMemory bool
}

func open() (Inventory, error) {
	// Calling a function that the library lacks kills the process. go-nvml can look for one only after it has
	// called the first, so the library is opened here beforehand.
	library := dl.New(libraryName, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	if err := library.Open(); err != nil {
		return Inventory{}, fmt.Errorf("NVIDIA's driver was not found: %w", err)
	}
	has := func(function string) bool { return library.Lookup(function) == nil }
	for _, function := range []string{
		"nvmlInit_v2", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID",
	} {
		if !has(function) {
			return Inventory{}, fmt.Errorf("NVIDIA's driver is too old: %s lacks %s", libraryName, function)
		}
	}
	if result := nvml.Init(); result != nvml.SUCCESS {
		return Inventory{}, fmt.Errorf("NVIDIA's driver did not start: %w", result)
	}
	count, result := nvml.DeviceGetCount()
	if result != nvml.SUCCESS {
		return Inventory{}, fmt.Errorf("NVIDIA's driver cannot count the GPUs: %w", result)
	}

	d := driver{map[string]nvml.Device{}, has("nvmlDeviceGetUtilizationRates"), has("nvmlDeviceGetMemoryInfo")}
	found := Inventory{Driver: d}
	for i := range count {
		device := Device{Index: i}
		handle, result := nvml.DeviceGetHandleByIndex(i)
		if result == nvml.SUCCESS {
			device.UUID, result = handle.GetUUID()
		}
		if result != nvml.SUCCESS { // one broken GPU must not cost the others
			found.broken = append(found.broken, i)
			found.miss(fmt.Sprintf("GPU %d cannot be used: %v", i, result))
			continue
		}
		if has("nvmlDeviceGetName") {
			device.Name, _ = handle.GetName() // empty if it fails
		}
		d.handles[device.UUID], found.Devices = handle, append(found.Devices, device)
	}
	return found, nil
}

func (d driver) Utilisation(uuid string) (float64, error) {
	rates, err := read(d.handles[uuid], "utilisation", d.hasUtilisation, nvml.Device.GetUtilizationRates)
	return float64(rates.Gpu), err
}

func (d driver) MemoryUsed(uuid string) (uint64, error) {
	memory, err := read(d.handles[uuid], "memory use", d.hasMemory, nvml.Device.GetMemoryInfo)
	return memory.Used, err
}

func read[T any](handle nvml.Device, what string, supported bool, get func(nvml.Device) (T, nvml.Return)) (value T, err error) {
	if handle == nil {
		return value, errors.New("NVIDIA's driver no longer lists the GPU")
	}
	if !supported {
		return value, fmt.Errorf("NVIDIA's driver is too old to report %s", what)
	}
	value, result := get(handle)
	switch result {
	case nvml.SUCCESS:
		return value, nil
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_RESET_REQUIRED, nvml.ERROR_IRQ_ISSUE, nvml.ERROR_INSUFFICIENT_POWER:
		err = fmt.Errorf("%w (%w)", result, ErrBroken)
	default:
		err = result
	}
	return value, fmt.Errorf("NVIDIA's driver cannot report %s: %w", what, err)
}

// Package gpu finds the machine's NVIDIA GPUs and reads how they are used.
package gpu

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
)

// VisibleDevices is the variable that tells CUDA which GPUs a process may use.
const VisibleDevices = "CUDA_VISIBLE_DEVICES"

// Device is one GPU.
type Device struct {
	Index int // as nvidia-smi numbers it
	UUID  string
	Name  string // the driver's name for the model; empty if it does not say
}

// Driver reads GPUs by UUID. It is safe for concurrent use, and its errors read the same whichever GPU they are about.
type Driver interface {
	// Utilisation returns the percentage of the last moment, a second at most, during which a kernel ran.
	Utilisation(uuid string) (float64, error)
	// MemoryUsed returns the bytes in use, by any process.
	MemoryUsed(uuid string) (uint64, error)
}

// ErrBroken is in a Driver's error when the fault is the GPU's own, and will not pass by itself.
var ErrBroken = errors.New("a hardware fault")

// Inventory is the GPUs that this process may give out.
type Inventory struct {
	Devices []Device
	Driver  Driver
	// Missing says why the machine may have GPUs that are not in Devices.
	Missing string

	broken []int // the indexes of those that the driver counts and cannot open
}

// noDriver answers for the GPUs of replicas that were started before the driver went missing.
type noDriver struct{}

var errNoDriver = errors.New("NVIDIA's driver is not loaded")

func (noDriver) Utilisation(string) (float64, error) { return 0, errNoDriver }
func (noDriver) MemoryUsed(string) (uint64, error)   { return 0, errNoDriver }

// None returns the inventory of a machine without a driver.
func None(why string) Inventory { return Inventory{Driver: noDriver{}, Missing: why} }

// Discover asks the driver for the GPUs, and keeps those that this process's CUDA_VISIBLE_DEVICES allows.
// A machine without a driver has none, which is no error.
func Discover() Inventory {
	found := load()
	if list, set := os.LookupEnv(VisibleDevices); set {
		if kept := found.visible(list); len(kept) < len(found.Devices) {
			found.Devices = kept
			found.miss("the controller's " + VisibleDevices + " hides some")
		}
	}
	return found
}

func (i *Inventory) miss(why string) { i.Missing = strings.TrimPrefix(i.Missing+"; "+why, "; ") }

// visible reads a list as CUDA does: it ends at the first entry that names no GPU. A broken one does not cost those after it.
func (i *Inventory) visible(list string) (kept []Device) {
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		d, ok := Find(i.Devices, entry)
		if !ok && !i.mayBeBroken(entry) {
			break
		}
		if ok && !slices.Contains(kept, d) {
			kept = append(kept, d)
		}
	}
	return kept
}

// mayBeBroken allows any UUID, because the driver does not give that of a broken GPU.
func (i *Inventory) mayBeBroken(selector string) bool {
	return slices.ContainsFunc(i.broken, func(index int) bool { return selector == strconv.Itoa(index) || strings.HasPrefix(selector, "GPU-") })
}

// Find returns the one device that an index, a UUID or the start of a UUID names.
func Find(devices []Device, selector string) (Device, bool) {
	index, err := strconv.Atoi(selector)
	var matches []Device
	for _, d := range devices {
		if (err == nil && d.Index == index) || strings.EqualFold(d.UUID, selector) {
			return d, true
		}
		if strings.HasPrefix(selector, "GPU-") && strings.HasPrefix(strings.ToLower(d.UUID), strings.ToLower(selector)) {
			matches = append(matches, d)
		}
	}
	if len(matches) != 1 {
		return Device{}, false
	}
	return matches[0], true
}

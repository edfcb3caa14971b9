package local

import (
	"fmt"
	"runtime"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// kernelShare is the most of a machine's nominal memory that its kernel and firmware keep from the total.
const kernelShare = 0.1

// Resources is an amount of CPU and memory.
type Resources struct {
	VCPUs    float64 `json:"vcpus"`
	MemoryGB float64 `json:"memory_gb"`
}

func (r Resources) String() string { return fmt.Sprintf("%.4g vCPUs and %.4g GB", r.VCPUs, r.MemoryGB) }

func (r Resources) plus(other Resources) Resources {
	return Resources{r.VCPUs + other.VCPUs, r.MemoryGB + other.MemoryGB}
}

func (r Resources) fitsIn(room Resources) bool {
	const rounding = 1e-9
	return r.VCPUs <= room.VCPUs+rounding && r.MemoryGB <= room.MemoryGB+rounding
}

// discovered fills in what is zero with what the machine has.
func (r Resources) discovered() (Resources, error) {
	if r.VCPUs == 0 {
		r.VCPUs = float64(runtime.NumCPU())
	}
	if r.MemoryGB == 0 {
		memory, err := mem.VirtualMemory()
		if err != nil {
			return r, fmt.Errorf("read the size of the machine's memory: %w", err)
		}
		r.MemoryGB = float64(memory.Total) / (1 << 30)
	}
	return r, nil
}

// needs returns what a machine type takes of a host. One of 48 GB takes all of a host that was sold as such and has 47.
func (r Resources) needs(m ebb.Machine) Resources {
	if m.MemoryGB*(1-kernelShare) <= r.MemoryGB {
		m.MemoryGB = min(m.MemoryGB, r.MemoryGB)
	}
	return Resources{m.VCPUs, m.MemoryGB}
}

// booked adds up the replicas' machine types.
func (h *Host) booked(replicas []*replica) (sum Resources) {
	for _, r := range replicas {
		sum = sum.plus(h.cfg.Capacity.needs(r.place.Spec.Machine))
	}
	return sum
}

// checkCapacity refuses a replica for which a host that reserves CPU and memory has no room beside the others.
func (h *Host) checkCapacity(m ebb.Machine, others []*replica) error {
	all := h.cfg.Capacity
	switch want, booked := all.needs(m), h.booked(others); {
	case !h.cfg.Reserve:
	case !want.fitsIn(all):
		return pool.Unfit("it has %s, and a replica needs %s", all, want)
	case !booked.plus(want).fitsIn(all):
		return pool.Full("%s of its %s are taken, and a replica needs %s", booked, all, want)
	}
	return nil
}

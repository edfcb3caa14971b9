package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	defaultMemoryWait = 30 * time.Second
	memoryPoll        = 50 * time.Millisecond
	// memorySlack allows for a desktop or the driver itself taking a little more than they had.
	memorySlack = 256 << 20
)

func (h *Host) logGPUs() {
	if len(h.gpus.Devices) == 0 {
		h.cfg.Log.Info("this machine has no GPUs", "reason", cmp.Or(h.gpus.Missing, "NVIDIA's driver lists none"))
		return
	}
	for _, d := range h.gpus.Devices {
		h.cfg.Log.Info("found a GPU", "index", d.Index, "uuid", d.UUID, "model", d.Name, "accelerator_type", d.AcceleratorType())
	}
	if h.gpus.Missing != "" {
		h.cfg.Log.Info("not all GPUs can be used", "reason", h.gpus.Missing)
	}
}

// share is the part of the machine's GPUs that one pool may use.
type share struct {
	devices  []gpu.Device
	override string   // what the pool calls them; empty takes the driver's word
	absent   []string // what the pool lists and the machine lacks
}

func (h *Host) share(settings ebb.Pool) share {
	local := cmp.Or(settings.Local, &ebb.LocalPool{})
	s := share{override: ebb.AcceleratorName(local.AcceleratorType)}
	if len(local.GPUs) == 0 {
		s.devices = h.gpus.Devices
	}
	for _, selector := range local.GPUs {
		if d, ok := gpu.Find(h.gpus.Devices, selector); !ok {
			s.absent = append(s.absent, selector)
		} else if !slices.Contains(s.devices, d) {
			s.devices = append(s.devices, d)
		}
	}
	return s
}

func (s share) typeOf(d gpu.Device) string { return cmp.Or(s.override, d.AcceleratorType()) }

// ofType returns the UUIDs of the GPUs that can stand for a type. One whose model is unknown stands for any.
func (s share) ofType(wanted string) (uuids []string) {
	for _, d := range s.devices {
		if own := s.typeOf(d); own == wanted || own == "" {
			uuids = append(uuids, d.UUID)
		}
	}
	return uuids
}

// String gives words such as "2 NVIDIA_L4 and 1 NVIDIA_TESLA_T4".
func (s share) String() string {
	counts := map[string]int{}
	for _, d := range s.devices {
		counts[cmp.Or(s.typeOf(d), "of an unknown model")]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[name], name))
	}
	return cmp.Or(strings.Join(parts, " and "), "no GPUs")
}

// caveats says why a pool may have fewer GPUs than its owner thinks.
func (h *Host) caveats(s share) (text string) {
	if len(s.absent) > 0 {
		text = fmt.Sprintf(" (local.gpus lists %s, which the machine does not have)", strings.Join(s.absent, ", "))
	}
	if h.gpus.Missing != "" {
		text += " (" + h.gpus.Missing + ")"
	}
	return text
}

// gpuMillis returns how much of each of its GPUs a replica holds. A whole one leaves no room for a share.
func gpuMillis(m ebb.Machine) int { return cmp.Or(m.GPUMillis, ebb.WholeGPU) }

// bookedMillis returns how much the replicas hold of each GPU, by UUID.
func bookedMillis(replicas []*replica) map[string]int {
	booked := map[string]int{}
	for _, r := range replicas {
		for _, uuid := range r.place.GPUs {
			booked[uuid] += gpuMillis(r.place.Spec.Machine)
		}
	}
	return booked
}

// pickGPUs chooses GPUs for a replica beside the others. The caller holds h.mu.
func (h *Host) pickGPUs(spec pool.Spec, others []*replica) ([]string, error) {
	want, s := spec.Machine, h.share(spec.Settings)
	if want.GPUs == 0 {
		return nil, nil
	}
	suitable := s.ofType(want.GPUType)
	if len(suitable) < want.GPUs {
		has := s.String()
		if whole := h.share(ebb.Pool{}).String(); whole != has {
			has += ", of the machine's " + whole
		}
		return nil, pool.Unfit("it has %s%s, and a replica needs %d %s", has, h.caveats(s), want.GPUs, want.GPUType)
	}

	booked := bookedMillis(others)
	free := slices.DeleteFunc(slices.Clone(suitable), func(uuid string) bool {
		return h.outOfUse[uuid] != "" || booked[uuid]+gpuMillis(want) > ebb.WholeGPU
	})
	if len(free) < want.GPUs {
		caveats := h.caveats(s)
		if why := h.whyOutOfUse(suitable); why != "" {
			caveats += " (" + why + ")"
		}
		if want.GPUMillis > 0 {
			return nil, pool.Full("none of its %d %s has a share of %v free%s", len(suitable), want.GPUType, want.GPUAmount(), caveats)
		}
		return nil, pool.Full("%d of its %d %s are free%s, and a replica needs %d", len(free), len(suitable), want.GPUType, caveats, want.GPUs)
	}

	inherited := map[string]int{}
	if r := h.replicas[spec.Replaces]; r != nil {
		inherited = bookedMillis([]*replica{r})
	}
	slices.SortStableFunc(free, func(x, y string) int {
		return cmp.Or(
			h.failures[attempt{x, spec.Version.Name}].count-h.failures[attempt{y, spec.Version.Name}].count, // a retry moves on
			booked[y]-booked[x], // the tightest fit keeps whole GPUs free
			inherited[y]-inherited[x],
		)
	})
	return free[:want.GPUs], nil
}

// hasNeighbour reports whether another replica holds a share of a replica's GPU.
func (h *Host) hasNeighbour(r *replica) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(r.place.GPUs) == 1 && bookedMillis(h.others(r.id))[r.place.GPUs[0]] > 0
}

// memoryUsed returns the bytes in use on each of the GPUs that say.
func (h *Host) memoryUsed(uuids []string) map[string]uint64 {
	used := map[string]uint64{}
	for _, uuid := range uuids {
		if bytes, err := h.gpus.Driver.MemoryUsed(uuid); err == nil {
			used[uuid] = bytes
		}
	}
	return used
}

// awaitMemory returns once an exited replica's GPUs are as empty as it found them. The driver can take seconds to
// free a large model, and the next server would meanwhile run out of memory, or size its cache too small.
//
// It goes by the amount, not by process: inside a container the driver's process IDs are not ours. So it cannot
// tell a neighbour's memory from the replica's own, and does not wait on a GPU that is shared.
func (h *Host) awaitMemory(ctx context.Context, r *replica) error {
	held := func() bool {
		for uuid, used := range h.memoryUsed(r.place.GPUs) {
			if before, known := r.place.MemoryBefore[uuid]; known && used > before+memorySlack {
				return true
			}
		}
		return false
	}
	limit := cmp.Or(h.cfg.MemoryWait, defaultMemoryWait)
	giveUp := time.After(min(limit, limit-time.Since(r.feed.Status().ExitTime)))
	for tick := time.Tick(memoryPoll); !h.hasNeighbour(r) && held(); {
		select {
		case <-tick:
		case <-giveUp:
			h.cfg.Log.Warn("GPU memory is still in use after a replica ended; another program may hold it", "replica", r.id, "gpus", r.place.GPUs)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

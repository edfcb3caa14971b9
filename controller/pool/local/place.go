package local

import (
	"cmp"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
)

// Replicas listen below the ports that Linux and macOS hand to outgoing connections. One of those could otherwise
// take the port during the minutes for which a model loads.
const firstPort, lastPort = 20000, 29999

// place is a replica's share of the machine. It is saved before the replica starts.
type place struct {
	Spec pool.Spec `json:"spec"`
	Port int       `json:"port"`
	Time time.Time `json:"time"`

	GPUs []string `json:"gpus,omitempty"` // by UUID, because indexes can change at a reboot
	// MemoryBefore is the bytes that were in use on each of them before the replica started.
	MemoryBefore map[string]uint64 `json:"memory_before,omitempty"`
}

func (p place) address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.Port)) }

// others returns the replicas that hold a place, less one that is being replaced and has exited. The caller holds h.mu.
func (h *Host) others(replaced string) (others []*replica) {
	for _, r := range h.replicas {
		if r.id != replaced || r.feed.Status().Phase != pool.Exited {
			others = append(others, r)
		}
	}
	return others
}

// place finds room for a replica. The caller holds h.mu.
func (h *Host) place(spec pool.Spec) (place, error) {
	others := h.others(spec.Replaces)
	gpus, noGPUs := h.pickGPUs(spec, others)
	noRoom := h.checkCapacity(spec.Machine, others)
	if pool.IsUnfit(noRoom) { // which outranks being full
		return place{}, noRoom
	}
	if err := cmp.Or(noGPUs, noRoom); err != nil {
		return place{}, err
	}

	if err := pool.CheckSize(spec, h.replicas, func(r *replica) (string, string) { return r.place.Spec.Pool, r.place.Spec.Replaces }); err != nil {
		return place{}, err
	}
	ports := map[int]bool{}
	for _, r := range h.replicas {
		ports[r.place.Port] = true
	}

	for range 100 {
		p := place{Spec: spec, Port: firstPort + rand.IntN(lastPort-firstPort+1), Time: time.Now(), GPUs: gpus}
		if ports[p.Port] {
			continue
		}
		if listener, err := net.Listen("tcp", p.address()); err == nil {
			return p, listener.Close()
		}
	}
	return place{}, pool.Full("it found no free port from %d to %d", firstPort, lastPort)
}

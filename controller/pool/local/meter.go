package local

import (
	"runtime"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
)

// meter holds a replica's counters as of the previous sample.
type meter struct {
	mu         sync.Mutex
	time       time.Time
	cpuSeconds float64
}

// resetMeter starts the next sample's interval now, so that loading the model is not taken for load.
func (r *replica) resetMeter() { _, _ = r.sample() }

func (r *replica) sample() (pool.Sample, error) {
	m := &r.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	seconds, err := r.folder.CPUSeconds()
	if err != nil {
		return pool.Sample{}, err
	}
	now := time.Now()
	busy := max(seconds-m.cpuSeconds, 0) / now.Sub(m.time).Seconds()
	m.time, m.cpuSeconds = now, seconds

	// Nothing holds a process to its machine type here, but a real machine stops at 100%.
	cores := min(r.place.Spec.Machine.VCPUs, float64(runtime.NumCPU()))
	sample := pool.Sample{CPU: min(100*busy/cores, 100), Cores: cores, GPUs: r.place.GPUs}
	if len(sample.GPUs) == 0 {
		sample.GPUProblem = "the replica has no GPU"
	} else if sample.GPUDuty, err = r.duty.take(); err != nil {
		sample.GPUProblem = err.Error()
	}
	return sample, nil
}

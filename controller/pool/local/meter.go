package local

import (
	"context"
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

// cores returns how much CPU the replica can use.
func (r *replica) cores() float64 { return min(r.place.Spec.Machine.VCPUs, float64(runtime.NumCPU())) }

// resetMeter starts the next sample's interval now, so that loading the model is not taken for load.
// It does not wait, because a Docker engine can take a second to answer.
func (h *Host) resetMeter(r *replica) {
	r.meter.mu.Lock()
	h.watchers.Go(func() {
		defer r.meter.mu.Unlock()
		_, _ = r.measure(h.ctx) // the next sample reports what is wrong
	})
}

func (r *replica) sample(ctx context.Context) (pool.Sample, error) {
	r.meter.mu.Lock()
	defer r.meter.mu.Unlock()
	return r.measure(ctx)
}

// measure is sample for a caller that holds the meter's lock.
func (r *replica) measure(ctx context.Context) (pool.Sample, error) {
	m := &r.meter
	seconds, err := r.runner.cpuSeconds(ctx)
	if err != nil {
		return pool.Sample{}, err
	}
	now := time.Now()
	busy := max(seconds-m.cpuSeconds, 0) / now.Sub(m.time).Seconds()
	m.time, m.cpuSeconds = now, seconds

	// Nothing holds a process to its machine type here, but a real machine stops at 100%.
	cores := r.cores()
	sample := pool.Sample{CPU: min(100*busy/cores, 100), Cores: cores, GPUs: r.place.GPUs}
	if len(sample.GPUs) == 0 {
		sample.GPUProblem = "the replica has no GPU"
	} else if sample.GPUDuty, err = r.duty.take(); err != nil {
		sample.GPUProblem = err.Error()
	}
	return sample, nil
}

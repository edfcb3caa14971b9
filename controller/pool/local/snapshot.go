package local

import (
	"context"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Snapshot is what a host has, and how much of it is taken.
type Snapshot struct {
	Capacity Resources     `json:"capacity"`
	Booked   Resources     `json:"booked"` // above Capacity only on a host that shares
	GPUs     []ebb.HostGPU `json:"gpus,omitempty"`

	Images []string `json:"images,omitempty"`
	// DockerProblem says why the host cannot run images now.
	DockerProblem string   `json:"docker_problem,omitempty"`
	Artifacts     []string `json:"artifacts,omitempty"` // the URIs of those in its cache
}

// Snapshot describes the host. It asks the Docker engine for its images, and waits for that no longer than ctx lasts.
func (h *Host) Snapshot(ctx context.Context) Snapshot {
	s := Snapshot{Capacity: h.cfg.Capacity, Artifacts: h.cache.URIs()}
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	api, err := h.engine.connect()
	if err == nil {
		s.Images, err = api.Images(ctx)
	}
	if err != nil {
		s.DockerProblem = err.Error()
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	all := h.others("")
	s.Booked = h.booked(all)
	millis := bookedMillis(all)
	for _, d := range h.gpus.Devices {
		state := ebb.HostGPU{Index: d.Index, UUID: d.UUID, Type: d.AcceleratorType(), BookedMillis: millis[d.UUID], OutOfUse: h.outOfUse[d.UUID]}
		for _, r := range all {
			if slices.Contains(r.place.GPUs, d.UUID) {
				state.Replicas = append(state.Replicas, r.id)
			}
		}
		slices.Sort(state.Replicas)
		s.GPUs = append(s.GPUs, state)
	}
	return s
}

// Has reports whether a replica would start on the host without a pull, and without a download.
func (s Snapshot) Has(spec pool.Spec) (image, artifact bool) {
	name, _ := docker.ImageName(spec.Version.Container.Image) // no host has a bad one
	a, _ := spec.Version.ArtifactIn(spec.Pool)
	return spec.Version.Container.Image == "" || slices.Contains(s.Images, name), !a.Downloaded() || slices.Contains(s.Artifacts, a.URI)
}

package local

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	outOfUseFile = "gpus-out-of-use.json"
	healthPoll   = time.Second
	// maxFailedStarts is how many starts of one model version in a row can take a GPU out of use.
	maxFailedStarts = 3
)

// failures are the starts of one model version that have failed on one GPU since anything last started there.
type failures struct {
	count int
	// alone means that the version has meanwhile started on another GPU of the same model.
	alone bool
}

type attempt struct {
	gpu     string
	version ebb.Name
}

func (h *Host) loadOutOfUse() (err error) {
	h.outOfUse, err = supervisor.Load[map[string]string](supervisor.Folder(h.cfg.Dir), outOfUseFile)
	if h.outOfUse == nil {
		h.outOfUse = map[string]string{}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s in %s: %w", outOfUseFile, h.cfg.Dir, err)
	}
	return nil
}

// DisableGPU takes a GPU, named by index or UUID, out of use until EnableGPU, across restarts too.
// The replicas on it are reported as leaving, so that they serve until they are replaced.
func (h *Host) DisableGPU(selector, reason string) error {
	return h.switchGPU(selector, cmp.Or(reason, "it was taken out by hand"))
}

// EnableGPU puts a GPU back in use, whatever took it out.
func (h *Host) EnableGPU(selector string) error { return h.switchGPU(selector, "") }

func (h *Host) switchGPU(selector, reason string) error {
	d, found := gpu.Find(h.gpus.Devices, selector)
	if !found {
		return ebb.Errorf(ebb.NotFound, "the host has no GPU %.80q; give an index or a UUID as nvidia-smi -L prints it", selector)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.setOutOfUse(d.UUID, reason)
}

// setOutOfUse records why a GPU is out of use. Empty puts it back. The caller holds h.mu.
func (h *Host) setOutOfUse(uuid, reason string) error {
	if h.outOfUse[uuid] = reason; reason == "" {
		delete(h.outOfUse, uuid)
	}
	maps.DeleteFunc(h.failures, func(a attempt, _ failures) bool { return a.gpu == uuid })
	h.markLeaving()
	if err := supervisor.Save(supervisor.Folder(h.cfg.Dir), outOfUseFile, h.outOfUse); err != nil {
		return fmt.Errorf("the change holds only until a restart: %w", err)
	}
	return nil
}

// markLeaving tells each replica whether one of its GPUs is out of use. The caller holds h.mu.
func (h *Host) markLeaving() {
	for _, r := range h.replicas {
		why := h.whyOutOfUse(r.place.GPUs)
		r.feed.Update(func(s *pool.Status) { s.Leaving = why })
	}
}

// whyOutOfUse names the first of the GPUs that is out of use, if one is. The caller holds h.mu.
func (h *Host) whyOutOfUse(uuids []string) string {
	for _, uuid := range uuids {
		if reason := h.outOfUse[uuid]; reason != "" {
			return uuid + " is out of use: " + reason
		}
	}
	return ""
}

// condemn takes a GPU out of use on Ebb's own evidence. The caller holds h.mu.
func (h *Host) condemn(uuid, reason string) {
	if h.outOfUse[uuid] != "" || h.ctx.Err() != nil {
		return
	}
	h.cfg.Log.Warn("taking a GPU out of use", "uuid", uuid, "reason", reason)
	if err := h.setOutOfUse(uuid, reason); err != nil {
		h.cfg.Log.Warn("cannot save which GPUs are out of use", "error", err)
	}
}

// watchGPU asks the driver about a GPU, busy or idle, until the Host closes.
func (h *Host) watchGPU(uuid string) {
	for range wakeup.Every(h.ctx, healthPoll) {
		if _, err := h.gpus.Driver.Utilisation(uuid); errors.Is(err, gpu.ErrBroken) {
			h.mu.Lock()
			h.condemn(uuid, err.Error())
			h.mu.Unlock()
		}
	}
}

// noteStart records that a replica became ready.
func (h *Host) noteStart(r *replica) {
	h.mu.Lock()
	defer h.mu.Unlock()
	version := r.place.Spec.Version.Name
	for _, uuid := range r.place.GPUs {
		_, shared := h.failures[attempt{uuid, version}] // what failed here and then healed was never a GPU's fault
		for a, f := range h.failures {
			switch {
			case a.gpu == uuid, a.version == version && shared:
				delete(h.failures, a)
			case a.version == version && h.gpuModel(a.gpu) == h.gpuModel(uuid):
				h.failures[a] = failures{f.count, true}
			}
		}
	}
}

// noteFailedStart blames a GPU only if the version failed there both before and after it started on another.
// A broken model, or an outage of something that it needs, thus costs no GPU.
func (h *Host) noteFailedStart(r *replica, cause string) {
	if len(r.place.GPUs) != 1 || r.place.Spec.Machine.GPUMillis > 0 {
		return // it could have been any of its GPUs, or a neighbour's memory
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	a := attempt{r.place.GPUs[0], r.place.Spec.Version.Name}
	f := h.failures[a]
	f.count++
	if h.failures[a] = f; f.alone && f.count >= maxFailedStarts {
		h.condemn(a.gpu, fmt.Sprintf("a model that starts on another GPU failed to start on it %d times, last because %s", f.count, cause))
	}
}

func (h *Host) gpuModel(uuid string) string {
	if i := slices.IndexFunc(h.gpus.Devices, func(d gpu.Device) bool { return d.UUID == uuid }); i >= 0 {
		return h.gpus.Devices[i].Name
	}
	return ""
}

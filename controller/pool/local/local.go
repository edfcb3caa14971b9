// Package local is the pool that runs replicas on the machine that it runs on, as processes or Docker containers.
//
// It keeps one ledger of the GPUs. Unless told to reserve them it shares CPU and memory, so that any machine type
// runs on a laptop.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Config sets up a Host.
type Config struct {
	Dir string // holds a folder for each replica
	// Supervisor is a command that calls supervisor.Main with its last argument.
	Supervisor []string
	Log        *slog.Logger

	GPUs       *gpu.Inventory // nil discovers the machine's own
	MemoryWait time.Duration  // the longest that Stop waits for GPU memory to be freed; zero is 30 s

	// Reserve refuses a replica whose machine type does not fit in what is left of Capacity.
	Reserve  bool
	Capacity Resources // a field that is zero takes the machine's own

	Artifacts  artifact.Config // an empty Dir is "artifacts" beside the replicas' folder
	DockerHost string          // the engine's unix:// socket; empty takes DOCKER_HOST, or the usual one
}

// Host implements pool.Pool for every pool of the local kind. They share one machine, so they share one ledger.
type Host struct {
	cfg    Config
	gpus   gpu.Inventory
	cache  *artifact.Cache
	engine *engine

	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	watchers sync.WaitGroup

	mu       sync.Mutex // guards these, and so the places that the replicas hold
	replicas map[string]*replica
	outOfUse map[string]string // why, by the GPU's UUID
	failures map[attempt]failures
}

var _ pool.Pool = (*Host)(nil)

// Open adopts the replicas that an earlier Host left in cfg.Dir.
func Open(cfg Config) (_ *Host, err error) {
	if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	h, err := newHost(cfg)
	if err != nil {
		return nil, err
	}
	// All are loaded before any goes on, or one's download could evict another's artifact.
	var found []*replica
	for _, entry := range entries {
		if entry.IsDir() {
			found = append(found, h.load(entry.Name()))
		}
	}
	h.markLeaving()
	for _, r := range found {
		h.adopt(r)
	}
	h.watchers.Go(h.sweepOrphans)
	for _, d := range h.gpus.Devices {
		go h.watchGPU(d.UUID) // never waited for, because a call to a broken driver can hang
	}
	return h, nil
}

func newHost(cfg Config) (h *Host, err error) {
	cfg.Artifacts.Dir = cmp.Or(cfg.Artifacts.Dir, filepath.Join(filepath.Dir(cfg.Dir), "artifacts"))
	if cfg.Capacity, err = cfg.Capacity.discovered(); err != nil {
		return nil, err
	}
	h = &Host{cfg: cfg, replicas: map[string]*replica{}, failures: map[attempt]failures{}}
	if h.cache, err = artifact.Open(cfg.Artifacts); err != nil {
		return nil, err
	}
	if h.engine, err = openEngine(cfg); err != nil {
		return nil, err
	}
	if err := h.loadOutOfUse(); err != nil {
		return nil, err
	}
	if cfg.GPUs != nil {
		h.gpus = *cfg.GPUs
	} else {
		h.gpus = gpu.Discover()
	}
	h.logGPUs()
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h, nil
}

// Close stops watching the replicas, and leaves them running. Pulls and downloads pause until the next Open.
func (h *Host) Close() {
	h.cancel()
	h.watchers.Wait()
	h.engine.close()
}

// Launch implements pool.Pool.
func (h *Host) Launch(ctx context.Context, spec pool.Spec) error {
	if image := spec.Version.Container.Image; image != "" && h.find(spec.ID) == nil {
		if err := h.engine.admit(ctx, image); err != nil {
			return err
		}
	}
	r, err := h.reserve(spec)
	if err != nil || r == nil {
		return err
	}
	if err := h.savePlace(r); err != nil {
		r.exited(supervisor.Exit{Time: time.Now(), Message: err.Error()})
		return errors.Join(fmt.Errorf("start replica: %w", err), h.Release(ctx, spec.ID))
	}
	// The replica whose place it takes goes first, so that its artifact can make room.
	defer h.watchers.Go(func() { h.begin(r) })
	if spec.Replaces != "" {
		if err := h.Release(ctx, spec.Replaces); err != nil {
			h.cfg.Log.Warn("cannot release a replaced replica", "replica", spec.Replaces, "error", err)
		}
	}
	return nil
}

// reserve takes a place for the replica. It returns nil if the replica has one already.
func (h *Host) reserve(spec pool.Spec) (_ *replica, err error) {
	// What can never run is refused before what has no room, or a rollout would stop a good replica in vain.
	r := h.newReplica(spec.ID, place{Spec: spec})
	err = r.checkJob()

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.replicas[spec.ID] != nil {
		r.interrupt(nil)
		return nil, nil
	}
	if err == nil {
		r.place, err = h.place(spec)
	}
	if err != nil {
		r.interrupt(nil)
		return nil, err
	}
	r.setStarting()
	h.replicas[spec.ID] = r
	return r, nil
}

func (h *Host) find(id string) *replica {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.replicas[id]
}

// Watch implements pool.Pool.
func (h *Host) Watch(ctx context.Context, id string) iter.Seq[pool.Status] {
	return pool.Watch(ctx, h.find(id))
}

// Stop implements pool.Pool. It also waits for the replica's GPU memory to be freed.
func (h *Host) Stop(ctx context.Context, id string, grace time.Duration) (pool.Status, error) {
	r := h.find(id)
	if r == nil {
		return pool.Status{Phase: pool.Exited}, nil
	}
	r.interrupt(errStopped)
	err := r.stop(ctx, grace)
	if err == nil {
		err = h.awaitMemory(ctx, r)
	}
	return r.feed.Status(), err
}

// Release implements pool.Pool.
func (h *Host) Release(_ context.Context, id string) error {
	r := h.find(id)
	if r == nil {
		return nil
	}
	if r.feed.Status().Phase != pool.Exited {
		return fmt.Errorf("release replica %s: it is still running", id)
	}
	if err := artifact.RemoveAll(string(r.folder)); err != nil { // package managers leave read-only folders in a home
		return err
	}
	h.cache.Release(id)
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.replicas, id)
	return nil
}

// List implements pool.Pool.
func (h *Host) List(context.Context) ([]string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.replicas)), nil
}

// Sample implements pool.Pool.
func (h *Host) Sample(ctx context.Context, id string) (pool.Sample, error) {
	r := h.find(id)
	if r == nil {
		return pool.Sample{}, errors.New("the replica is gone")
	}
	return r.sample(ctx)
}

// Logs implements pool.Pool.
func (h *Host) Logs(_ context.Context, id string, lines int) (ebb.LogTail, error) {
	if r := h.find(id); r != nil {
		return r.folder.Tail(lines)
	}
	return nil, nil
}

// SetLogging implements pool.Pool.
func (h *Host) SetLogging(_ context.Context, id string, on bool) error {
	if r := h.find(id); r != nil {
		return r.folder.SetLogging(on)
	}
	return nil
}

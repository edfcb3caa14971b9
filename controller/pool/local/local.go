// Package local is the pool that runs replicas as processes on the controller's own machine.
//
// It gives GPUs out exclusively but shares CPU and memory, so that any machine type runs on a laptop.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
)

// Config sets up a Host.
type Config struct {
	Dir string // holds a folder for each replica
	// Supervisor is a command that calls supervisor.Main with its last argument.
	Supervisor []string
	Log        *slog.Logger

	GPUs       *gpu.Inventory // nil discovers the machine's own
	MemoryWait time.Duration  // the longest that Stop waits for GPU memory to be freed; zero is 30 s
}

// Host implements pool.Pool for every pool of the local kind. They share one machine, so they share one ledger.
type Host struct {
	cfg  Config
	gpus gpu.Inventory

	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	watchers sync.WaitGroup

	mu       sync.Mutex // guards replicas, and so the places that they hold
	replicas map[string]*replica
}

var _ pool.Pool = (*Host)(nil)

// Open adopts the replicas that an earlier Host left in cfg.Dir.
func Open(cfg Config) (*Host, error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	h := &Host{cfg: cfg, replicas: map[string]*replica{}}
	if cfg.GPUs != nil {
		h.gpus = *cfg.GPUs
	} else {
		h.gpus = gpu.Discover()
	}
	h.logGPUs()
	h.ctx, h.cancel = context.WithCancel(context.Background())
	for _, entry := range entries {
		if entry.IsDir() {
			h.adopt(entry.Name())
		}
	}
	return h, nil
}

// Close stops watching the replicas, and leaves them running.
func (h *Host) Close() {
	h.cancel()
	h.watchers.Wait()
}

// Launch implements pool.Pool.
func (h *Host) Launch(ctx context.Context, spec pool.Spec) error {
	r, job, err := h.reserve(spec)
	if err != nil || r == nil {
		return err
	}
	if err := h.start(r, job); err != nil {
		r.feed.Update(func(s *pool.Status) { s.Phase = pool.Exited })
		close(r.gone)
		return errors.Join(fmt.Errorf("start replica: %w", err), h.Release(ctx, spec.ID))
	}
	if spec.Replaces != "" {
		if err := h.Release(ctx, spec.Replaces); err != nil {
			h.cfg.Log.Warn("cannot release a replaced replica", "replica", spec.Replaces, "error", err)
		}
	}
	return nil
}

// reserve takes a place for the replica. It returns nil if the replica has one already.
func (h *Host) reserve(spec pool.Spec) (*replica, supervisor.Job, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.replicas[spec.ID] != nil {
		return nil, supervisor.Job{}, nil
	}
	r := h.newReplica(spec.ID)
	// What can never run is refused before what has no room, or a rollout would stop a good replica in vain.
	r.place.Spec = spec
	_, err := r.job()
	if err != nil {
		return nil, supervisor.Job{}, err
	}
	if r.place, err = h.place(spec); err != nil {
		return nil, supervisor.Job{}, err
	}
	job, err := r.job()
	if err != nil {
		return nil, job, err
	}
	r.feed.Update(func(s *pool.Status) { *s = r.startingStatus() })
	h.replicas[spec.ID] = r
	return r, job, nil
}

func (h *Host) newReplica(id string) *replica {
	return &replica{id: id, folder: supervisor.Folder(filepath.Join(h.cfg.Dir, id)), gone: make(chan struct{})}
}

func (h *Host) find(id string) *replica {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.replicas[id]
}

// Watch implements pool.Pool.
func (h *Host) Watch(ctx context.Context, id string) iter.Seq[pool.Status] {
	var feed *pool.Feed
	if r := h.find(id); r != nil {
		feed = &r.feed
	}
	return feed.Watch(ctx)
}

// Stop implements pool.Pool. It also waits for the replica's GPU memory to be freed.
func (h *Host) Stop(ctx context.Context, id string, grace time.Duration) (pool.Status, error) {
	r := h.find(id)
	if r == nil {
		return pool.Status{Phase: pool.Exited}, nil
	}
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
	if err := removeAll(string(r.folder)); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.replicas, id)
	return nil
}

// removeAll also removes the read-only folders that package managers leave in a home folder.
func removeAll(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what matters
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// List implements pool.Pool.
func (h *Host) List(context.Context) ([]string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.replicas)), nil
}

// Sample implements pool.Pool.
func (h *Host) Sample(_ context.Context, id string) (pool.Sample, error) {
	r := h.find(id)
	if r == nil {
		return pool.Sample{}, errors.New("the replica is gone")
	}
	return r.sample()
}

// Logs implements pool.Pool.
func (h *Host) Logs(_ context.Context, id string, lines int) ([]string, error) {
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

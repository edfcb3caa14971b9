package local

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

const (
	// ownerFile exists once a container has been asked for. Until then nothing is swept.
	ownerFile = "owner"

	enginePatience = 10 * time.Second
	orphanPeriod   = time.Minute
)

// engine is a Host's use of Docker.
type engine struct {
	connect func() (*docker.Engine, error)
	// owner labels the Host's containers. The path tells a data folder from a copy of it, and the token from
	// another at the same path, as when two controllers in containers share one engine.
	owner     string
	saveOwner func() error
	used      atomic.Bool
	images    *privateImages
}

func openEngine(cfg Config) (*engine, error) {
	e := &engine{connect: sync.OnceValues(func() (*docker.Engine, error) { return docker.Connect(cfg.DockerHost) })}
	dir, err := filepath.EvalSymlinks(cfg.Dir)
	if err != nil {
		return nil, err
	}
	if e.images, err = openPrivateImages(dir); err != nil {
		return nil, err
	}
	file := filepath.Join(dir, ownerFile)
	token, err := os.ReadFile(file)
	if e.used.Store(err == nil); errors.Is(err, fs.ErrNotExist) {
		token, err = []byte(rand.Text()), nil
	}
	e.owner = string(token) + ":" + dir
	e.saveOwner = func() error { return renameio.WriteFile(file, token, 0o600, renameio.WithTempDir(dir)) }
	return e, err
}

func (e *engine) containerName(id string) string {
	sum := sha256.Sum256([]byte(e.owner))
	return fmt.Sprintf("ebb-%x-%s", sum[:4], id)
}

// admit refuses an image unless there is an engine to run it.
func (e *engine) admit(ctx context.Context, image string) error {
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	api, err := e.connect()
	if err == nil {
		err = api.Ping(ctx)
	}
	switch {
	case err != nil && e.used.Load(): // it may be restarting
		return pool.Full("its Docker engine does not answer: %v", err)
	case err != nil:
		return pool.Unfit("the image %q needs a Docker engine. Start one, or leave image out to run command as a process: %v", image, err)
	case e.used.Load():
		return nil
	}
	if err := e.saveOwner(); err != nil {
		return err
	}
	e.used.Store(true)
	return nil
}

func (e *engine) close() {
	if api, err := e.connect(); err == nil {
		_ = api.Close() // it only drops idle connections
	}
}

// sweepOrphans removes this Host's containers that belong to no replica, until the Host closes.
func (h *Host) sweepOrphans() {
	for range wakeup.Every(h.ctx, orphanPeriod) {
		if h.engine.used.Load() {
			if err := h.removeOrphans(); err != nil && h.ctx.Err() == nil {
				h.cfg.Log.Warn("cannot look for orphaned containers", "error", err)
			}
		}
	}
}

func (h *Host) removeOrphans() error {
	ctx, cancel := context.WithTimeout(h.ctx, orphanPeriod)
	defer cancel()
	api, err := h.engine.connect()
	if err != nil {
		return err
	}
	// The containers are listed first: a replica is in the ledger before its container is made.
	names, err := api.Owned(ctx, h.engine.owner)
	for _, name := range slices.DeleteFunc(names, h.runs) {
		h.cfg.Log.Info("removing an orphaned container", "name", name)
		err = errors.Join(err, api.Remove(ctx, name))
	}
	return err
}

// runs reports whether a container is that of a replica that has not exited.
func (h *Host) runs(name string) bool {
	r := h.find(strings.TrimPrefix(name, h.engine.containerName("")))
	return r != nil && r.feed.Status().Phase != pool.Exited
}

package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The built-in pool is the leader's machine, so it follows the lease.

const (
	machineFile = "machine-id"
	tidyPeriod  = 5 * time.Second
)

// machine returns what tells this folder from any other, and makes that up at the first start.
func (d DataDir) machine() (store.Machine, error) {
	path := filepath.Join(string(d), machineFile)
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(strings.ToLower(rand.Text()))
		err = renameio.WriteFile(path, id, 0o600)
	}
	return store.Machine{ID: string(id), Dir: string(d), Host: hostName()}, err
}

// claimMachine returns the folder for the built-in pool. That is the last leader's if it ran on this machine too,
// so that its replicas are adopted.
func (c *controller) claimMachine(ctx context.Context, db *store.Store) (dir DataDir, err error) {
	if c.cfg.alone() {
		return c.cfg.DataDir, nil
	}
	err = db.Write(ctx, func(tx *store.Tx) error {
		last, _, err := store.Machines.Find(tx, ebb.BuiltInPool)
		if err != nil {
			return err
		}
		if last.Host == c.machine.Host {
			if id, err := os.ReadFile(filepath.Join(last.Dir, machineFile)); err == nil && string(id) == last.ID {
				dir = DataDir(last.Dir)
				return nil
			}
		}
		dir = c.cfg.DataDir
		return store.Machines.Put(tx, ebb.BuiltInPool, c.machine)
	})
	return dir, err
}

// keepTidy ends what this controller ran while it led, once the leader runs the built-in pool elsewhere.
func (c *controller) keepTidy(ctx context.Context) {
	for tick := time.Tick(tidyPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if err := c.tidy(ctx); err != nil && ctx.Err() == nil && ebb.CodeOf(err) != ebb.Unavailable {
			c.cfg.Log.Error("cannot stop the replicas that are left on this machine", "error", err)
		}
	}
}

func (c *controller) tidy(ctx context.Context) error {
	cfg, err := machineConfig(c.cfg.DataDir, c.cfg.Supervisor, c.cfg.CacheGB, c.cfg.Log)
	if left, _ := os.ReadDir(cfg.Dir); err != nil || len(left) == 0 {
		return err
	}
	used, err := store.View(ctx, c.db, func(tx *store.Tx) (bool, error) {
		inUse, found, err := store.Machines.Find(tx, ebb.BuiltInPool)
		if err != nil || !found || inUse.ID == c.machine.ID {
			return true, err
		}
		// Until their records are gone, some gateway may not have finished with them.
		return anyRecorded(tx, cfg.Dir)
	})
	if err != nil || used {
		return err
	}
	host, err := local.Open(cfg)
	if err != nil {
		return err
	}
	defer host.Close()
	ids, err := host.List(ctx)
	if err != nil {
		return err
	}
	var strays []ebb.Stray
	for _, id := range ids {
		strays = append(strays, ebb.Stray{Kind: ebb.StrayReplica, ID: id, Where: c.machine.Host})
	}
	if may, err := (store.Records{Store: c.db, Log: c.cfg.Log}).MayRemove(ctx, strays...); !may {
		return err
	}
	err = stopAll(ctx, host, c.cfg.Log)
	for _, id := range ids {
		err = errors.Join(err, host.Release(ctx, id))
	}
	return err
}

// anyRecorded reports whether the store knows one of the replicas in a folder.
func anyRecorded(tx *store.Tx, dir string) (bool, error) {
	records, err := store.Replicas.List(tx, "")
	for _, r := range records {
		if _, err := os.Stat(filepath.Join(dir, r.ID)); err == nil {
			return true, nil
		}
	}
	return false, err
}

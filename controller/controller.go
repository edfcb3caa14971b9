// Package controller wires the daemon together.
package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/renameio/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
)

// ErrInterrupted as the cause of Run's context ending stops the local replicas too. They return at the next start.
// With any other cause they keep running, for the next start to adopt.
var ErrInterrupted = errors.New("interrupted")

// controller is one `ebb serve`. It always serves predictions, and either leads or stands by.
type controller struct {
	*front
	cfg     Config
	db      *store.Store
	holder  store.Holder
	machine store.Machine
	peers   peers

	role atomic.Pointer[role]
}

// Run serves until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	dir, err := filepath.Abs(string(cfg.DataDir))
	if err != nil {
		return err
	}
	cfg.DataDir = DataDir(dir)
	lock, err := cfg.DataDir.lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	// Listening comes first, so that callers wait during adoption and are not turned away.
	port, err := cfg.open()
	if err != nil {
		return err
	}
	defer port.Close()

	db, err := cfg.DataDir.openStore(ctx, cfg.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	if !cfg.alone() {
		if err := os.WriteFile(cfg.DataDir.postgresMark(), nil, 0o600); err != nil {
			return fmt.Errorf("mark the data folder: %w", err)
		}
	}
	c, err := newController(ctx, cfg, db, port)
	if err != nil {
		return err
	}
	defer c.gateway.Close()
	return c.run(ctx, port)
}

func newController(ctx context.Context, cfg Config, db *store.Store, port *port) (*controller, error) {
	if err := cfg.Tokens.Store(ctx, db); err != nil {
		return nil, err
	}
	tokens, err := auth.New(ctx, db, cfg.DataDir.TokenFile(), cfg.KeyTrust)
	if err != nil {
		return nil, err
	}
	cfg.prepareVault(ctx, db)
	c := &controller{cfg: cfg, db: db}
	if c.machine, err = cfg.DataDir.machine(); err != nil {
		return nil, err
	}
	// The folder's lock shows that no earlier run under this name is alive.
	self := store.Gateway{Name: fmt.Sprintf("%s/%.8s", hostName(), c.machine.ID), Version: cfg.Version, Standby: true}
	if c.front, err = newFront(self, tokens, cfg.Log); err != nil {
		return nil, err
	}
	if c.holder.URL, err = cfg.peerURL(port); err != nil {
		return nil, err
	}
	c.holder.ID = self.Name
	c.peers = newPeers(port.certificate)
	c.role.Store(&role{replaced: make(chan struct{})})
	return c, nil
}

// run lets the requests in flight finish before it stops leading, as those that are held need the reconciler.
func (c *controller) run(ctx context.Context, port *port) error {
	exiting, fail := context.WithCancel(ctx)
	defer fail()
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	var tasks sync.WaitGroup
	var electErr error
	tasks.Go(func() { c.tokens.Run(running, c.cfg.Log) })
	tasks.Go(func() {
		if electErr = c.elect(running, exiting); electErr != nil {
			c.gateway.Close()
			fail()
		}
	})
	tasks.Go(func() { c.announce(exiting, port.url) })
	err := c.serve(exiting, port, prometheus.GathererFunc(c.gather), c.manage)
	fail()
	stop()
	tasks.Wait()
	return errors.Join(err, electErr)
}

// announce keeps the address in the data folder from when the controller is ready until ctx ends.
func (c *controller) announce(ctx context.Context, url string) {
	select {
	case <-c.ready:
	case <-ctx.Done():
		return
	}
	if err := renameio.WriteFile(c.cfg.DataDir.AddressFile(), []byte(url+"\n"), 0o600); err != nil {
		c.cfg.Log.Warn("commands on this machine will need "+client.AddressVariable+" to find the controller", "error", err)
	}
	c.cfg.Log.Info("serving", "address", url, "admin_token_file", c.cfg.DataDir.TokenFile(), "version", c.cfg.Version)
	<-ctx.Done()
	_ = os.Remove(c.cfg.DataDir.AddressFile()) // the next start replaces it in any case
}

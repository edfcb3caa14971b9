// Package hosts runs replicas on other machines, each behind `ebb agent`.
//
// A Fleet knows every machine that has joined, and what was placed on each. Pool chooses among the team's own.
// A pool that rents machines calls Invite, AwaitHost, LaunchOn and Forget itself, and leaves the rest to the Fleet.
package hosts

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Config sets up a Fleet.
type Config struct {
	Records pool.Records // take the certificate authority and a document for each host
	// Listener is the plain TCP port for agents, which the Fleet closes. With none, no host can join or report.
	Listener net.Listener
	URL      string // how agents reach Listener: https://HOST:PORT
	Binary   string // the ebb program that new machines download
	// CapacityChanged is called when a host may have room that it lacked. It may be nil.
	CapacityChanged func()
	Log             *slog.Logger

	CertificateLifetime time.Duration // zero is pki.DefaultLifetime
}

// Fleet is the controller's side of its agents. It has every method of pool.Pool but Launch and List.
type Fleet struct {
	cfg       Config
	authority *pki.Authority
	doors     *wire.Doors
	checksum  func() (string, error) // of cfg.Binary

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu       sync.Mutex // guards what follows, and every host and replica. It is never held across a call or a write.
	hosts    map[string]*host
	replicas map[string]*replica
	follower func([]wire.Door) // nil until FollowDoors
	changed  wakeup.Bell       // rung when a host comes online or is forgotten
}

// Open takes over the hosts and replicas that an earlier Fleet left in cfg.Records, as that one last saw them.
func Open(cfg Config) (*Fleet, error) {
	advertised, err := url.Parse(cfg.URL)
	if err != nil {
		return nil, err
	}
	f := &Fleet{cfg: cfg, hosts: map[string]*host{}, replicas: map[string]*replica{}}
	f.authority, err = openAuthority(cfg.Records, advertised.Hostname(), cmp.Or(cfg.CertificateLifetime, pki.DefaultLifetime))
	if err != nil {
		return nil, fmt.Errorf("open the hosts' certificate authority: %w", err)
	}
	f.doors = wire.NewDoors(f.authority.ClientConfig)
	f.checksum = sync.OnceValues(func() (string, error) { return checksum(cfg.Binary) })
	f.ctx, f.cancel = context.WithCancel(context.Background())
	if err := f.load(); err != nil {
		f.Close()
		return nil, err
	}
	if cfg.Listener != nil {
		server := wire.NewServer(f.handler(), cfg.Log)
		f.tasks.Go(func() {
			defer context.AfterFunc(f.ctx, func() { _ = server.Close() })()
			if err := server.Serve(tls.NewListener(cfg.Listener, f.authority.ServerConfig())); f.ctx.Err() == nil {
				cfg.Log.Error("agents can no longer report", "error", err)
			}
		})
	} else if len(f.hosts) > 0 {
		cfg.Log.Warn("hosts have joined, but cannot report without --advertise-url, so their replicas will be given up")
	}
	return f, nil
}

// flush saves what has been shown but not yet saved, so that the next start routes to every replica that was ready.
func (f *Fleet) flush() {
	const patience = time.Second
	defer time.AfterFunc(patience, f.cancel).Stop()
	f.mu.Lock()
	hosts := slices.Collect(maps.Values(f.hosts))
	f.mu.Unlock()
	for _, h := range hosts {
		_ = f.save(h) // failing that, its agent's next report says the same
	}
}

// Close stops listening and watching. Replicas keep running.
func (f *Fleet) Close() {
	f.flush()
	f.mu.Lock()
	f.cancel()
	hosts := slices.Collect(maps.Values(f.hosts))
	f.mu.Unlock()
	f.tasks.Wait()
	f.doors.Set(nil)
	for _, h := range hosts {
		h.saving.Lock() // waits for a write in progress, and save starts no other
		f.mu.Lock()
		h.disconnect()
		f.mu.Unlock()
		h.saving.Unlock()
	}
}

// Host describes one host. The error is ebb.NotFound if it was never invited, or has been forgotten.
func (f *Fleet) Host(name string) (ebb.Host, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	h, err := f.find(name)
	if err != nil {
		return ebb.Host{}, err
	}
	return h.describe(), nil
}

// Hosts describes every host, in order of name.
func (f *Fleet) Hosts() (all []ebb.Host) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.hosts)) {
		all = append(all, f.hosts[name].describe())
	}
	return all
}

// AwaitHost returns once the host is online, or with ebb.NotFound once it is forgotten.
func (f *Fleet) AwaitHost(ctx context.Context, name string) error {
	for {
		changed := f.changed.Next()
		if h, err := f.Host(name); err != nil || h.State == ebb.HostOnline {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Drain gives the host no more replicas, and marks those that it has as leaving for this reason.
// by is when they must be gone; zero is once they have been replaced.
func (f *Fleet) Drain(name, reason string, by time.Time) error {
	return f.change(name, func(h *host) error {
		h.Leaving, h.LeaveBy = reason, by
		for _, r := range h.replicas {
			r.show(r.feed.Status())
		}
		return nil
	})
}

// Undrain undoes Drain.
func (f *Fleet) Undrain(name string) error {
	defer f.capacityChanged()
	return f.Drain(name, "", time.Time{})
}

// Forget removes a host. Its tokens and certificate stop working, and its replicas have exited.
// A missing host is not an error.
func (f *Fleet) Forget(name string) error {
	err := f.change(name, func(h *host) error {
		h.lose(fmt.Sprintf("its host %q was removed", name))
		h.forgotten = true
		return nil
	})
	if ebb.CodeOf(err) == ebb.NotFound {
		return nil
	}
	return err
}

// find needs f.mu.
func (f *Fleet) find(name string) (*host, error) {
	if h := f.hosts[name]; h != nil {
		return h, nil
	}
	return nil, ebb.Errorf(ebb.NotFound, "there is no host %q; `ebb hosts list` shows them", name)
}

// change runs fn under f.mu, and saves the host unless it fails.
func (f *Fleet) change(name string, fn func(*host) error) error {
	f.mu.Lock()
	h, err := f.find(name)
	if err == nil {
		err = fn(h)
	}
	f.mu.Unlock()
	if err != nil {
		return err
	}
	return f.save(h)
}

func (f *Fleet) capacityChanged() {
	if f.cfg.CapacityChanged != nil {
		f.cfg.CapacityChanged()
	}
}

// Package agent puts a machine's local pool at the service of a controller on another.
//
// The agent decides nothing. Replicas run under their own supervisors, which also end them at their deadlines,
// so they need neither the agent nor the controller to be up.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	reportTimeout   = 5 * time.Second
	maxRetryPause   = time.Second
	lastWordTimeout = 2 * time.Second // for a report on the way out
)

// ErrRemoved is in Run's error if the controller no longer knows this host. Nobody will stop its replicas then.
var ErrRemoved = errors.New("the controller refuses this host")

// Config sets up an agent. Identify reads only Dir, Controller, JoinToken and Log.
type Config struct {
	Dir string // holds its key and certificate
	// Controller is the URL to dial, and JoinToken lets the machine in. Once it has joined, neither is needed.
	Controller, JoinToken string

	Listener net.Listener // plain TCP, which Run closes
	Address  string       // how the controller reaches Listener; empty is its port, wherever reports come from

	Host *local.Host
	GPUs ebb.LocalPool // the part of the machine that is offered
	// Closed, if set, is called when ctx has ended and no more orders can come. What it changes is reported.
	Closed func()

	Version string
	Log     *slog.Logger
}

type agent struct {
	cfg         Config
	id          Identity // only the goroutine that reports touches it
	certificate atomic.Pointer[tls.Certificate]
	controller  wire.Peer
	boot        string
	changed     chan struct{} // has a report sent now

	stale     chan struct{} // has the machine surveyed now
	surveying sync.Mutex    // keeps an older survey from overwriting a newer
	machine   atomic.Pointer[local.Snapshot]

	ctx     context.Context // ends when Run returns, and cuts the tunnels
	tunnels atomic.Int64
	closing atomic.Bool

	reporting sync.Mutex // makes reading the state and numbering it one step
	sequence  uint64
}

// Run serves as id, which came from Identify, until ctx ends. Replicas keep running.
func Run(ctx context.Context, cfg Config, id Identity) error {
	defer cfg.Listener.Close()
	a := &agent{cfg: cfg, id: id, boot: rand.Text(), changed: make(chan struct{}, 1), stale: make(chan struct{}, 1)}
	a.certificate.Store(id.certificate())
	secure := pki.AgentConfig(id.Pin, a.certificate.Load)
	a.controller = wire.Peer{URL: id.Controller, Client: wire.NewClient(secure)}
	defer a.controller.Client.CloseIdleConnections()
	var cancel context.CancelFunc
	a.ctx, cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()

	a.survey()
	go a.keepSurveying()
	adopted, err := cfg.Host.List(ctx)
	if err != nil {
		return err
	}
	for _, replica := range adopted {
		go a.follow(replica)
	}
	server := wire.NewServer(a.handler(), cfg.Log)
	defer server.Close()
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(tls.NewListener(cfg.Listener, secure))
		fail()
	}()
	cfg.Log.Info("serving", "host", id.Host, "controller", id.Controller, "address", cfg.Listener.Addr(), "replicas", len(adopted))

	if err := a.keepReporting(ctx); err != nil {
		return err
	}
	select {
	case err := <-served:
		return err
	default:
	}
	a.finishRequests()
	if _ = server.Close(); cfg.Closed != nil {
		cfg.Closed()
		_, _ = a.send(a.ctx, lastWordTimeout) // a controller that misses it finds out from the silence
	}
	return nil
}

// follow has each change of a replica's status reported at once.
func (a *agent) follow(id string) {
	for range a.cfg.Host.Watch(a.ctx, id) {
		wakeup.Nudge(a.changed)
		wakeup.Nudge(a.stale)
	}
}

func (a *agent) report(ctx context.Context) (wire.Report, error) {
	a.reporting.Lock()
	defer a.reporting.Unlock()
	a.sequence++
	report := wire.Report{
		Boot: a.boot, Sequence: a.sequence, Version: a.cfg.Version, Closing: a.closing.Load(), Machine: *a.machine.Load(),
		Address: cmp.Or(a.cfg.Address, a.cfg.Listener.Addr().String()), Replicas: map[string]pool.Status{},
	}
	ids, err := a.cfg.Host.List(ctx)
	for _, id := range ids {
		report.Replicas[id] = pool.Current(a.cfg.Host.Watch(ctx, id))
	}
	return report, err
}

// keepReporting returns when ctx ends, or with ErrRemoved.
func (a *agent) keepReporting(ctx context.Context) error {
	period, failing := maxRetryPause, false
	for {
		welcome, err := a.send(ctx, min(reportTimeout, 3*period))
		pause := min(period, maxRetryPause)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // the report was only cut short
		case ebb.CodeOf(err) == ebb.Unauthenticated:
			return fmt.Errorf("%w: %w", ErrRemoved, err)
		case err == nil:
			period, pause = welcome.Period, welcome.Period
			if failing {
				a.cfg.Log.Info("the controller is back")
			}
		case !failing:
			a.cfg.Log.Warn("cannot report to the controller; replicas keep running", "error", err)
		}
		failing = err != nil
		select {
		case <-a.changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// send reports once, and takes a renewed certificate if the answer has one.
func (a *agent) send(ctx context.Context, timeout time.Duration) (wire.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	report, err := a.report(ctx)
	if err != nil {
		return wire.Welcome{}, err
	}
	welcome, err := wire.Heartbeat.Call(ctx, a.controller, report)
	if err != nil || welcome.Certificate == nil {
		return welcome, err
	}
	a.id.Certificate = welcome.Certificate
	a.certificate.Store(a.id.certificate())
	a.controller.Client.CloseIdleConnections() // they would go on showing the old one
	return welcome, a.id.save(filepath.Join(a.cfg.Dir, identityFile))
}

// finishRequests has gateways send no more through this agent, and waits for those in flight.
func (a *agent) finishRequests() {
	_ = a.cfg.Listener.Close() // gateways now use other hosts, or wait for the next agent
	a.closing.Store(true)
	ctx, cancel := context.WithTimeout(a.ctx, wire.CloseGrace)
	defer cancel()
	var reported time.Time
	for tick := time.Tick(10 * time.Millisecond); reported.IsZero() || (a.tunnels.Load() > 0 && ctx.Err() == nil); <-tick {
		if time.Since(reported) >= maxRetryPause/4 { // or the host could be given up for lost meanwhile
			_, _ = a.send(ctx, lastWordTimeout) // without a controller, gateways find out by dialling
			reported = time.Now()
		}
	}
}

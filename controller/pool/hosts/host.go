package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	maxPeriod    = 5 * time.Second // between an agent's reports
	restartGrace = 2 * time.Second
	callTimeout  = 5 * time.Second // for a call that the agent answers at once
)

// host is one machine. Fleet.mu guards all but saving and saved.
type host struct {
	record
	fleet     *Fleet
	replicas  map[string]*replica
	link      *link // nil unless it has reported and is not lost
	heard     time.Time
	boot      string // with sequence, its latest report
	sequence  uint64
	strays    map[string]bool // what runs there and should not; true while it is being reaped
	failing   bool            // the latest launch did not reach it
	forgotten bool
	queued    bool // a save is waiting to begin

	wake chan struct{} // has tend look again
	stop context.CancelFunc

	saving sync.Mutex // guards saved, and the document
	saved  []byte
}

// link is the way to an agent. Its calls all end when the host is lost.
type link struct {
	wire.Peer
	address string
	ctx     context.Context
	cancel  context.CancelFunc
	closing bool // the agent has said that it is about to exit
}

var errLost = errors.New("the host is lost")

// call is a call to an agent, which ends with the link or after timeout.
func call[In, Out any](ctx context.Context, l *link, timeout time.Duration, method wire.Method[In, Out], in In) (out Out, err error) {
	if l == nil {
		return out, errLost
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	if out, err = method.Call(ctx, l.Peer, in); err != nil {
		err = fmt.Errorf("call the agent at %s: %w", l.address, err)
	}
	return out, err
}

// add needs f.mu.
func (f *Fleet) add(r record) *host {
	ctx, cancel := context.WithCancel(f.ctx)
	h := &host{record: r, fleet: f, replicas: map[string]*replica{}, strays: map[string]bool{}, wake: make(chan struct{}, 1), stop: cancel}
	f.hosts[r.Name] = h
	if ctx.Err() == nil {
		f.tasks.Go(func() { f.tend(ctx, h) })
	}
	return h
}

// connect needs f.mu.
func (f *Fleet) connect(h *host) {
	h.disconnect()
	l := &link{address: h.Address}
	l.Peer = wire.Peer{URL: "https://" + h.Address, Client: wire.NewClient(f.authority.ClientConfig(h.Name, h.PublicKey))}
	l.ctx, l.cancel = context.WithCancel(f.ctx)
	h.link = l
	f.showDoors()
}

func (h *host) disconnect() {
	if h.link != nil {
		h.link.cancel()
		h.link.Client.CloseIdleConnections()
		h.link = nil
	}
}

func (h *host) nudge() { wakeup.Nudge(h.wake) }

func (h *host) lostAfter() ebb.Duration { return cmp.Or(h.LostAfter, ebb.DefaultLostAfter) }

func (h *host) period() time.Duration { return min(h.lostAfter().Std()/5, maxPeriod) }

func (h *host) state() ebb.HostState {
	switch {
	case h.Lost:
		return ebb.HostLost
	case h.link == nil:
		return ebb.HostInvited
	case time.Since(h.heard) > 3*h.period():
		return ebb.HostSilent
	}
	return ebb.HostOnline
}

func (h *host) describe() ebb.Host {
	d := ebb.Host{
		Name: ebb.KindHost.Name("", h.Name), Pool: h.Pool, Rented: h.Rented, State: h.state(), Draining: h.Leaving != "",
		Address: h.Address, Version: h.Version, Replicas: slices.Sorted(maps.Keys(h.replicas)), HostMachine: Describe(h.Machine),
	}
	if h.boot != "" {
		d.SeenTime = h.heard.UTC()
	}
	return d
}

// lose reports the host's replicas as exited, so that they are replaced.
func (h *host) lose(message string) {
	h.Lost = true
	h.disconnect()
	h.fleet.showDoors()
	for _, r := range h.replicas {
		r.Abandoned = true
		r.exit(message)
	}
}

// absorb takes in a report, unless a later one has come first. It needs Fleet.mu.
func (h *host) absorb(report wire.Report) {
	if h.link == nil || (report.Boot == h.boot && report.Sequence <= h.sequence) {
		return
	}
	h.boot, h.sequence, h.Version, h.Machine, h.heard = report.Boot, report.Sequence, report.Version, report.Machine, time.Now()
	if report.Closing != h.link.closing {
		h.link.closing = report.Closing
		h.fleet.showDoors()
	}
	for id, r := range h.replicas {
		if status, found := report.Replicas[id]; found {
			r.observe(status)
		} else if !r.launching {
			r.exit(fmt.Sprintf("its host %q has no trace of it", h.Name))
		}
	}
	for id := range report.Replicas {
		if !h.wants(id) && !h.strays[id] {
			h.strays[id] = false
		}
	}
	h.nudge()
}

func (h *host) wants(id string) bool { return h.replicas[id] != nil && !h.replicas[id].Abandoned }

// heed takes in the report with which an agent answered a call.
func (f *Fleet) heed(h *host, report wire.Report) {
	f.mu.Lock()
	h.absorb(report)
	f.mu.Unlock()
	f.saveOrLog(h)
}

// tend does what a host needs and no caller waits for. Each host has its own, so a slow one holds up no other.
func (f *Fleet) tend(ctx context.Context, h *host) {
	silence := time.NewTimer(0)
	defer silence.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.wake:
		case <-silence.C:
		}
		f.mu.Lock()
		if left := h.lostAfter().Std() - time.Since(h.heard); h.link != nil && left > 0 {
			silence.Reset(left)
			f.startChores(h)
		} else if h.link != nil {
			f.cfg.Log.Warn("a host is lost", "host", h.Name, "silent_for", h.lostAfter(), "replicas", len(h.replicas))
			h.lose(fmt.Sprintf("its host %q was not heard from for %s", h.Name, h.lostAfter()))
			f.tasks.Go(func() { f.saveOrLog(h) })
		}
		f.mu.Unlock()
	}
}

// startChores needs f.mu. A chore that fails is started again by the host's next report.
func (f *Fleet) startChores(h *host) {
	l := h.link
	for id, reaping := range h.strays {
		switch {
		case reaping:
		case h.wants(id): // a launch whose answer was lost has been repeated
			delete(h.strays, id)
		default:
			h.strays[id] = true
			f.tasks.Go(func() { f.reap(h, l, id) })
		}
	}
	for _, r := range h.replicas {
		if on := r.Logging; on != r.Told && !r.telling && !r.launching {
			r.telling = true
			f.tasks.Go(func() {
				_, err := call(f.ctx, l, callTimeout, wire.SetLogging, wire.Order{ID: r.id, Logging: on})
				f.mu.Lock()
				defer f.mu.Unlock()
				if r.telling = false; err == nil {
					r.Told = on
					h.nudge()
				}
			})
		}
	}
}

// refusal says why the host takes no replica now, or is nil.
func (h *host) refusal() error {
	switch state := h.state(); {
	case state == ebb.HostInvited:
		return pool.Full("it has not joined yet")
	case state != ebb.HostOnline:
		return pool.Full("its agent is not heard from")
	case h.Leaving != "":
		return pool.Full("it is drained")
	}
	return nil
}

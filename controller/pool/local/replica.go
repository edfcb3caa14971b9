package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/probe"
)

const (
	placeFile = "place.json"
	readyFile = "ready" // exists once the replica has been ready; its time says since when

	// adoptedPoll is how often an adopted supervisor is checked. Only its parent could wait for it.
	adoptedPoll = 100 * time.Millisecond
)

// replica is one supervised process tree or container.
type replica struct {
	id      string
	folder  supervisor.Folder
	place   place
	fetched fetched
	runner  runner
	feed    pool.Feed
	meter   meter
	duty    dutyMeter
	gone    chan struct{} // closed when nothing of it runs

	// fetching bounds its pull and its download. Its cause is errStopped once the replica has been told to stop.
	fetching  context.Context
	interrupt context.CancelCauseFunc
}

func (r *replica) Feed() *pool.Feed { return &r.feed }

func (h *Host) newReplica(id string, p place) *replica {
	r := &replica{id: id, folder: h.folder(id), place: p, gone: make(chan struct{})}
	r.fetching, r.interrupt = context.WithCancelCause(h.ctx)
	if r.runner = (process{r}); p.Spec.Version.Container.Image != "" {
		r.runner = container{r, h.engine}
	}
	return r
}

func (h *Host) folder(id string) supervisor.Folder {
	return supervisor.Folder(filepath.Join(h.cfg.Dir, id))
}

func (r *replica) setStarting() {
	r.feed.Update(func(s *pool.Status) {
		s.Phase, s.Address, s.HostTime, s.ImageTime = pool.Starting, r.place.address(), r.place.Time, r.fetched.Time
	})
}

// savePlace makes the replica's folder, from which a later Host could carry on.
func (h *Host) savePlace(r *replica) error {
	if err := os.MkdirAll(string(r.folder), 0o700); err != nil {
		return err
	}
	if err := r.folder.SetLogging(r.place.Spec.Logging); err != nil {
		return err
	}
	r.place.MemoryBefore = h.memoryUsed(r.place.GPUs)
	return supervisor.Save(r.folder, placeFile, r.place)
}

// load enters a folder from an earlier Host in the ledger.
func (h *Host) load(id string) *replica {
	p, err := supervisor.Load[place](h.folder(id), placeFile)
	if err != nil {
		h.cfg.Log.Warn("a replica's folder is incomplete", "replica", id, "error", err)
	}
	r := h.newReplica(id, p)
	if r.fetched, err = supervisor.Load[fetched](r.folder, fetchedFile); err == nil {
		h.cache.Hold(id, r.fetched.Artifact)
	}
	r.setStarting()
	h.replicas[id] = r
	return r
}

// adopt carries on with a replica of an earlier Host. One that was ready is ready at once, so that a restart
// of the controller never empties a route.
func (h *Host) adopt(r *replica) {
	switch {
	case !r.folder.Begun() && !r.folder.Ended() && !r.place.Time.IsZero():
		h.watchers.Go(func() { h.begin(r) })
		return
	case !r.folder.Running():
		h.bury(r, nil, false)
		return
	}
	if info, err := os.Stat(r.folder.Path(readyFile)); err == nil {
		h.resetMeter(r)
		r.feed.Update(func(s *pool.Status) { s.Phase, s.ReadyTime, s.Witness = pool.Ready, info.ModTime(), r.folder.Witness() })
	}

	ended := make(chan struct{})
	h.watchers.Go(func() { h.watch(r, ended) })
	h.watchers.Go(func() {
		for tick := time.Tick(adoptedPoll); r.folder.Running(); {
			select {
			case <-tick:
			case <-h.ctx.Done():
				return
			}
		}
		close(ended)
	})
}

// watch probes the replica until its supervisor ends or the Host closes.
func (h *Host) watch(r *replica, ended <-chan struct{}) {
	model := r.place.Spec.Version.Container
	monitor := probe.Monitor{
		Container: model,
		Routes:    model.Routes(r.place.Spec.Deployment),
		Check:     r.runner.check,
		Feed:      &r.feed,
		Started: func() {
			h.resetMeter(r)
			h.noteStart(r)
			r.feed.Update(func(s *pool.Status) { s.Witness = r.folder.Witness() })
			_ = os.WriteFile(r.folder.Path(readyFile), nil, 0o600) // without it, adoption just probes first
		},
	}
	ctx, cancel := context.WithCancel(h.ctx)
	defer cancel()
	if len(r.place.GPUs) > 0 {
		go r.duty.follow(ctx, h.gpus.Driver, r.place.GPUs) // never waited for, because a call to a broken driver can hang
	}
	verdict := make(chan error, 1)
	go func() {
		err := monitor.Run(ctx)
		if err != nil {
			r.feed.Update(func(s *pool.Status) { s.Phase, s.Message = pool.Unhealthy, err.Error() })
			_ = r.stop(ctx, model.GracePeriod()) // ctx ends as soon as the supervisor does
		}
		verdict <- err
	}()

	select {
	case <-ended:
		cancel()
		h.bury(r, <-verdict, true)
	case <-h.ctx.Done():
		<-verdict
	}
}

// bury reports the exit of a replica whose supervisor has ended, once nothing of it is left to hold a GPU.
func (h *Host) bury(r *replica, verdict error, justDied bool) {
	if err := errors.Join(r.runner.sweep(h.ctx, justDied), r.folder.EraseSecrets()); err != nil {
		h.cfg.Log.Warn("cannot make sure that nothing of a replica is left", "replica", r.id, "error", err)
	}
	exit := r.folder.Exit()
	if verdict != nil {
		exit.Message = verdict.Error()
	}
	asked := errors.Is(context.Cause(r.fetching), errStopped) || exit.Message == supervisor.ErrDeadline.Error()
	if justDied && !asked && !exit.Unstartable && r.feed.Status().ReadyTime.IsZero() {
		h.noteFailedStart(r, exit.Message)
	}
	r.exited(exit)
}

func (r *replica) exited(exit supervisor.Exit) {
	r.feed.Update(func(s *pool.Status) {
		s.Phase, s.Message, s.Hopeless, s.ExitTime = pool.Exited, exit.Message, exit.Unstartable, exit.Time
	})
	r.interrupt(nil)
	close(r.gone)
}

func (r *replica) stop(ctx context.Context, grace time.Duration) error {
	kill, retry := time.After(grace), time.NewTicker(10*time.Millisecond)
	defer retry.Stop()
	for signal := supervisor.Terminate; ; {
		if signal != 0 {
			sent, err := r.folder.Signal(signal)
			if err != nil {
				return err
			}
			if sent {
				signal = 0
			}
		}
		select {
		case <-r.gone:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-kill:
			signal = supervisor.Kill
		case <-retry.C:
		}
	}
}

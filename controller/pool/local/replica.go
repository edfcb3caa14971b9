package local

import (
	"context"
	"os"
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

// replica is one supervised process tree.
type replica struct {
	id     string
	folder supervisor.Folder
	place  place
	feed   pool.Feed
	meter  meter
	duty   dutyMeter
	gone   chan struct{} // closed when nothing of it runs
}

func (r *replica) startingStatus() pool.Status {
	return pool.Status{Phase: pool.Starting, Address: r.place.address(), HostTime: r.place.Time, ImageTime: r.place.Time}
}

func (h *Host) start(r *replica, job supervisor.Job) error {
	if err := os.MkdirAll(string(r.folder), 0o700); err != nil {
		return err
	}
	r.place.MemoryBefore = h.memoryUsed(r.place.GPUs)
	if err := supervisor.Save(r.folder, placeFile, r.place); err != nil {
		return err
	}
	if err := r.folder.SetLogging(r.place.Spec.Logging); err != nil {
		return err
	}
	cmd, err := r.folder.Start(h.cfg.Supervisor, job)
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the folder says how it ended
		close(ended)
	}()
	h.watchers.Go(func() { h.watch(r, ended) })
	return nil
}

// adopt takes over a folder from an earlier Host. A replica that was ready is ready at once, so that a restart
// of the controller never empties a route.
func (h *Host) adopt(id string) {
	r := h.newReplica(id)
	h.replicas[id] = r
	var err error
	if r.place, err = supervisor.Load[place](r.folder, placeFile); err != nil {
		h.cfg.Log.Warn("a replica's folder is incomplete", "replica", id, "error", err)
	}
	status := r.startingStatus()
	if !r.folder.Running() {
		r.feed.Update(func(s *pool.Status) { *s = status })
		h.bury(r, nil, false)
		return
	}
	if info, err := os.Stat(r.folder.Path(readyFile)); err == nil {
		status.Phase, status.ReadyTime = pool.Ready, info.ModTime()
		r.resetMeter()
	}
	r.feed.Update(func(s *pool.Status) { *s = status })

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
	container := r.place.Spec.Version.Container
	monitor := probe.Monitor{
		Container: container,
		Routes:    container.Routes(r.place.Spec.Deployment),
		Check:     probe.Target{Address: r.place.address(), Exec: r.exec}.Check,
		Feed:      &r.feed,
		Started: func() {
			r.resetMeter()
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
			_ = r.stop(ctx, container.GracePeriod()) // ctx ends as soon as the supervisor does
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
	marker := r.marker()
	if err := r.folder.Sweep(h.ctx, marker.Name+"="+marker.Value, justDied); err != nil {
		h.cfg.Log.Warn("cannot look for a replica's stray processes", "replica", r.id, "error", err)
	}
	exit := r.folder.Exit()
	if verdict != nil {
		exit.Message = verdict.Error()
	}
	r.feed.Update(func(s *pool.Status) {
		s.Phase, s.Message, s.Hopeless, s.ExitTime = pool.Exited, exit.Message, exit.Unstartable, exit.Time
	})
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

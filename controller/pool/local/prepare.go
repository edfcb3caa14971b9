package local

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
)

// fetchedFile holds a replica's fetched, from just before its supervisor starts.
const fetchedFile = "fetched.json"

// fetched says that a replica's image and artifact are on the host.
type fetched struct {
	Time     time.Time `json:"time"`
	Artifact string    `json:"artifact,omitempty"` // the path in the cache
}

var errStopped = errors.New("it was stopped before its server started")

// begin takes a replica that has a place to its end. If the Host closes first, the next one carries on.
func (h *Host) begin(r *replica) {
	ctx, cancel := r.fetching, context.CancelFunc(func() {})
	if deadline := r.place.Spec.Deadline; !deadline.IsZero() {
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, supervisor.ErrDeadline)
	}
	defer cancel()

	got, err := h.fetch(ctx, r)
	if h.ctx.Err() != nil {
		return
	}
	var ended <-chan struct{}
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		ended, err = h.start(r, got)
	}
	if err == nil {
		h.watch(r, ended)
		return
	}
	exit := supervisor.Exit{Time: time.Now(), Message: err.Error(), Unstartable: artifact.IsHopeless(err) || docker.IsHopeless(err) || pool.IsUnfit(err)}
	if err := r.folder.SaveExit(exit); err != nil {
		h.cfg.Log.Warn("cannot record why a replica did not start", "replica", r.id, "error", err)
	}
	r.exited(exit)
}

// fetch gets the image and the artifact at the same time.
func (h *Host) fetch(ctx context.Context, r *replica) (got fetched, err error) {
	if r.lacksSecrets() {
		return got, errSecretsLost
	}
	var mu sync.Mutex
	var pulling, downloading string
	progress := func(of *string) func(string) {
		return func(words string) {
			mu.Lock()
			defer mu.Unlock()
			*of = words
			r.feed.Update(func(s *pool.Status) { s.Message = strings.Trim(pulling+"; "+downloading, "; ") })
		}
	}

	spec := r.place.Spec
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer progress(&pulling)("")
		return r.runner.fetch(ctx, progress(&pulling))
	})
	group.Go(func() error {
		defer progress(&downloading)("")
		a, err := spec.Version.ArtifactIn(spec.Pool)
		if err == nil && a.Downloaded() {
			got.Artifact, err = h.cache.Acquire(ctx, artifact.Request{
				Holder: r.id, Version: spec.Version.Name, Artifact: a, Key: spec.Secrets.Credential(r.secretUses().Download), Progress: progress(&downloading),
			})
		}
		return err
	})
	err = group.Wait()
	got.Time = time.Now()
	return got, err
}

// start hands the replica to a supervisor. The channel is closed when that has ended.
func (h *Host) start(r *replica, got fetched) (<-chan struct{}, error) {
	r.fetched = got
	job, err := r.job()
	if err != nil {
		return nil, err
	}
	if err := supervisor.Save(r.folder, fetchedFile, got); err != nil {
		return nil, err
	}
	cmd, err := r.folder.Start(h.cfg.Supervisor, job)
	if err != nil {
		return nil, err
	}
	r.feed.Update(func(s *pool.Status) { s.ImageTime = got.Time })
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the folder says how it ended
		close(ended)
	}()
	return ended, nil
}

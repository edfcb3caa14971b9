// Package batch runs batch prediction jobs.
//
// Rows go to a job's replicas through the gateway, and their results are appended, in the input's order, to files in
// the data folder. A checkpoint stores those files' lengths together with the job's counts. After a crash the files
// are cut back to those lengths and the counted rows are skipped, so no row is lost or written twice.
package batch

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// DefaultPartBytes is the size at which an output file is closed and the next begun.
const DefaultPartBytes = 64 << 20

// Runner runs every job that has not ended.
type Runner struct {
	Service   *service.Service
	Predict   http.HandlerFunc // the gateway, without its token check
	Dir       string           // for results that are not yet in their output folder
	PartBytes int64            // zero means DefaultPartBytes
	Log       *slog.Logger
}

var errCancelled = ebb.Errorf(ebb.Cancelled, "the job was cancelled")

// Run returns when ctx has ended and the jobs have paused. The next Run resumes them.
func (r Runner) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	started := map[ebb.Name]context.CancelCauseFunc{}
	for ctx.Err() == nil {
		changed := r.Service.Store.Announced() // before reading, so that none is missed
		states, err := store.View(ctx, r.Service.Store, unfinished)
		if err != nil {
			r.complain(ctx, "cannot list batch jobs", err)
			wakeup.Sleep(ctx, time.Second)
			continue
		}
		for name, cancel := range started {
			if states[name] == "" {
				cancel(nil)
				delete(started, name)
			}
		}
		for name, state := range states {
			if started[name] == nil {
				working, cancel := context.WithCancelCause(ctx)
				started[name] = cancel
				j := &job{Runner: r, name: name, dir: filepath.Join(r.Dir, name.ID())}
				j.Log = r.Log.With("job", name)
				wg.Go(func() { j.drive(ctx, working) })
			}
			if state == ebb.JobCancelling {
				started[name](errCancelled)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func unfinished(tx *store.Tx) (map[ebb.Name]ebb.JobState, error) {
	runs, err := store.BatchRuns.List(tx, "")
	states := map[ebb.Name]ebb.JobState{}
	for _, run := range runs {
		job, failure := store.BatchJobs.Get(tx, run.Job)
		states[run.Job], err = job.State, errors.Join(err, failure)
	}
	return states, err
}

func (r Runner) complain(ctx context.Context, what string, err error) {
	if ctx.Err() == nil {
		r.Log.Error(what, "error", err)
	}
}

package batch

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/storage"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// storageAttempts is how often in a row a step may fail without progress. The waits between add up to two minutes.
const storageAttempts = 8

// job takes one job to its end. Every step starts from what the store holds, so any can be repeated.
type job struct {
	Runner
	name ebb.Name
	dir  string

	spec ebb.BatchJob // with its status, which is ahead of the store's between checkpoints
	run  ebb.BatchRun
	// saved counts the rows of the last checkpoint.
	saved int64

	in, out storage.Storage // apart, because reading has a goroutine of its own
}

// drive returns when the job has ended, or ctx has. working also ends when the job is cancelled.
func (j *job) drive(ctx, working context.Context) {
	defer j.in.Close()
	defer j.out.Close()
	for {
		err := j.advance(ctx, working)
		if err == nil {
			j.Log.Info("batch job ended", "state", j.spec.State, "successful", j.spec.Stats.Successful, "failed", j.spec.Stats.Failed)
			return
		}
		if j.complain(ctx, "cannot advance a batch job", err); !wakeup.Sleep(ctx, time.Second) {
			return
		}
	}
}

func (j *job) advance(ctx, working context.Context) error {
	if err := j.load(ctx); ebb.CodeOf(err) == ebb.NotFound {
		return nil // its end was committed, and only the answer was lost
	} else if err != nil {
		return err
	}
	if !j.run.Stopped {
		cause := j.persevere(working, j.work)
		// Loading forgets the rows that no checkpoint holds. It fails if the controller is stopping.
		if err := j.load(ctx); err != nil {
			return err
		}
		j.run.Stopped, j.run.Cause = true, cause
		if err := j.save(ctx); err != nil {
			return err
		}
	}

	// The replicas go first, so that a slow upload holds no GPU.
	undeploy, err := j.Service.Undeploy(ctx, j.run.Deployment, service.Options{})
	if err != nil && ebb.CodeOf(err) != ebb.NotFound {
		return err
	}
	deployed := err == nil
	cause := j.run.Cause
	failure := j.persevere(ctx, j.publishRest)
	if deployed {
		if _, err := j.await(ctx, undeploy.Name); err != nil {
			return err
		}
	}
	if failure != nil && errors.Is(failure, errSpoolLost) {
		if err := j.goBack(ctx); err != nil {
			return err
		}
		return j.advance(ctx, working)
	}
	if failure != nil {
		if cause != nil && cause.Message != failure.Message {
			failure.Message = cause.Message + "; then " + failure.Message
		}
		cause = ebb.Errorf(failure.Code, "%v. The results that were not written are kept in %s on the controller's machine.", failure, j.dir)
	} else if err := os.RemoveAll(j.dir); err != nil {
		return err
	}
	return j.end(ctx, cause)
}

// goBack is for a job that has let go of its replicas, and whose last results are on another machine. Unless it was
// cancelled or had failed, it gets replicas again, to predict those rows once more.
func (j *job) goBack(ctx context.Context) error {
	j.forgetUnpublished()
	err := j.Service.Store.Write(ctx, func(tx *store.Tx) error {
		if j.run.Cause != nil {
			return j.write(tx)
		}
		_, err := j.Service.DeployBatchJob(ctx, tx, j.spec.BatchWork, &j.run)
		if refusal, ok := errors.AsType[*ebb.Error](err); ok && !errors.Is(err, store.ErrUnavailable) {
			j.run.Cause = ebb.Errorf(refusal.Code, "%v, and cannot predict them again: %v", errSpoolLost, refusal)
		} else if err != nil {
			return err
		}
		j.run.Stopped = j.run.Cause != nil
		return j.write(tx)
	})
	j.Service.Reconciler.DeploymentChanged(j.run.Deployment) // after a failure too, as only the answer may have been lost
	return err
}

// persevere repeats a step from the last checkpoint until it works, fails for good, or keeps failing with no progress.
func (j *job) persevere(ctx context.Context, step func(context.Context) error) *ebb.Error {
	for failures := 0; ; failures++ {
		before, err := j.saved, j.load(ctx)
		if err == nil {
			err = step(ctx)
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		outage := errors.Is(err, store.ErrUnavailable) // which is no fault of the job's, however long it lasts
		if j.saved > before || outage {
			failures = 0
		}
		if final, ok := errors.AsType[*ebb.Error](err); ok && !outage {
			return final
		} else if ctx.Err() != nil || failures+1 == storageAttempts {
			return ebb.Errorf(ebb.Unavailable, "%v", err)
		}
		j.Log.Warn("a batch job will go on from its last checkpoint", "error", err)
		wakeup.Sleep(ctx, time.Second<<failures)
	}
}

func (j *job) load(ctx context.Context) error {
	return j.Service.Store.Read(ctx, func(tx *store.Tx) error {
		spec, err := store.BatchJobs.Get(tx, j.name)
		if err != nil {
			return err
		}
		j.spec, j.saved = spec, spec.Stats.Successful+spec.Stats.Failed
		j.run, err = store.BatchRuns.Get(tx, j.name)
		return err
	})
}

// save stores the run and the status in one transaction.
func (j *job) save(ctx context.Context) error {
	err := j.Service.Store.Write(ctx, j.write)
	if err == nil {
		j.saved = j.spec.Stats.Successful + j.spec.Stats.Failed
	}
	return err
}

func (j *job) write(tx *store.Tx) error {
	_, err := store.BatchJobs.Update(tx, j.name, func(stored *ebb.BatchJob) error {
		if stored.State == ebb.JobCancelling {
			j.spec.State = stored.State
		}
		stored.BatchStatus, stored.UpdateTime = j.spec.BatchStatus, j.Service.Now().UTC()
		return nil
	})
	return cmp.Or(err, store.BatchRuns.Put(tx, j.name, j.run))
}

// await returns an operation once it is done.
func (j *job) await(ctx context.Context, name ebb.Name) (op ebb.Operation, err error) {
	for err == nil && !op.Done {
		if err = ctx.Err(); err == nil {
			op, err = j.Service.WaitOperation(ctx, name, time.Hour)
		}
	}
	return op, err
}

func (j *job) end(ctx context.Context, cause *ebb.Error) error {
	err := j.Service.Store.Write(ctx, func(tx *store.Tx) (err error) {
		if j.spec, err = store.BatchJobs.Get(tx, j.name); err != nil {
			return err
		}
		j.spec.UpdateTime = j.Service.Now().UTC()
		j.spec.Finish(j.spec.UpdateTime, cause)
		return cmp.Or(tx.AnnounceJob(j.spec), store.BatchRuns.Delete(tx, j.name), store.BatchSurveys.Delete(tx, j.name), store.Endpoints.Delete(tx, j.name))
	})
	if err == nil {
		if err := j.Service.Reconciler.SyncEndpoint(context.WithoutCancel(ctx), j.name); err != nil {
			j.complain(ctx, "cannot remove a batch job's route", err)
		}
	}
	return err
}

package batch

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// checkpointPeriod bounds the finished work that a crash makes the model repeat, and the age of the job's counts.
	checkpointPeriod = time.Second
	// batchesPerReplica are held at once. Those beyond the requests in flight let others overtake a slow one.
	batchesPerReplica = 2 * requestsPerReplica
	// hopelessRows failures with no success end a job, which would otherwise hold its replicas to fail every row.
	hopelessRows = 1000
)

// work predicts the rows that no checkpoint holds.
func (j *job) work(ctx context.Context) error {
	out, err := j.resumeOutput(ctx) // first, as it decides which files remain to be checked
	if err != nil {
		return err
	}
	defer out.close()
	survey, err := j.survey(ctx)
	if err != nil {
		return err
	}
	if err := j.start(ctx); err != nil {
		return err
	}

	err = j.pump(ctx, survey, out)
	// Whatever ended it, what is finished is kept.
	if err := cmp.Or(out.checkpoint(context.WithoutCancel(ctx)), err); err != nil {
		return err
	}
	return j.checkHope(1)
}

// start waits for the first replica.
func (j *job) start(ctx context.Context) error {
	op, err := j.await(ctx, j.run.Deploy)
	switch started := !j.spec.StartTime.IsZero(); {
	case op.Error != nil:
		return op.Error
	case started && ebb.CodeOf(err) == ebb.NotFound: // the job has outlasted the operation's record
		return nil
	case started || err != nil:
		return err
	}
	j.spec.State, j.spec.StartTime = ebb.JobRunning, j.Service.Now().UTC()
	return j.save(ctx)
}

// pending is a batch on its way through the model.
type pending struct {
	results []result
	err     error
	done    chan struct{} // closed when the others are final
}

// pump reads, predicts and writes at the same time, with a bounded queue that keeps the input's order.
func (j *job) pump(ctx context.Context, survey ebb.BatchSurvey, out *output) error {
	model := j.newModel()
	if err := model.awaitReplica(ctx); err != nil {
		return err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	queue := make(chan *pending, batchesPerReplica*j.spec.Replicas())
	format, done, size := j.format(survey), j.saved, cmp.Or(j.spec.BatchSize, ebb.DefaultBatchSize)
	var readErr error // set before queue is closed
	wg.Go(func() {
		defer close(queue)
		readErr = j.batches(ctx, format, survey.Files, done, size, func(batch []result) error {
			p := &pending{results: batch, done: make(chan struct{})}
			select {
			case queue <- p:
			case <-ctx.Done():
				return ctx.Err()
			}
			wg.Go(func() {
				defer close(p.done)
				p.err = model.predict(ctx, batch)
			})
			return nil
		})
	})

	tick := time.Tick(checkpointPeriod)
	for p := range queue {
		for waiting := true; waiting; {
			select {
			case <-p.done:
				waiting = false
			case <-tick:
				if err := out.checkpoint(ctx); err != nil {
					return err
				}
			}
		}
		if p.err != nil {
			return p.err
		}
		if err := cmp.Or(out.add(ctx, p.results), j.checkHope(hopelessRows)); err != nil {
			return err
		}
	}
	return readErr
}

// checkHope fails a job that has had at least this many failures and no success.
func (j *job) checkHope(failures int64) error {
	if stats := j.spec.Stats; stats.Successful == 0 && stats.Failed >= failures {
		first := j.spec.PartialFailures[0]
		return ebb.Errorf(first.Code, "no row succeeded, and %d failed. The first: %v", stats.Failed, first)
	}
	return nil
}

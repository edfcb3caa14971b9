package client

import (
	"context"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// SubmitJob creates a batch prediction job in a location.
func (c *Client) SubmitJob(ctx context.Context, location ebb.Name, job ebb.BatchJob) (ebb.BatchJob, error) {
	return Do[ebb.BatchJob](ctx, c, Call{Method: http.MethodPost, Path: ebb.KindBatchJob.In(location), Body: job})
}

// CancelJob starts stopping a job. It does nothing to one that has ended.
func (c *Client) CancelJob(ctx context.Context, name ebb.Name) (ebb.BatchJob, error) {
	return Do[ebb.BatchJob](ctx, c, Call{Method: http.MethodPost, Path: name + "/cancel"})
}

// WaitJob returns the job once it has ended, in whatever state. It waits on through a restart of the controller.
// With an error it returns the job as last seen.
func (c *Client) WaitJob(ctx context.Context, job ebb.BatchJob) (ebb.BatchJob, error) {
	return poll(ctx, c, job.Name, job, func(job ebb.BatchJob) bool { return job.State.Ended() })
}

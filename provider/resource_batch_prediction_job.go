package provider

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const defaultJobTimeout = 24 * time.Hour

type batchJobResource struct{ base[batchJobState] }

func newBatchJobResource() managed {
	return &batchJobResource{base[batchJobState]{
		typeName: "ebb_batch_prediction_job", schema: batchJobSchema(), kind: ebb.KindBatchJob,
		validate: func(s batchJobState) ebb.Violations { return s.toAPI().Validate() },
	}}
}

// workAttributes are those of ebb.BatchWork.
var workAttributes = []string{
	"model", "model_parameters", "input_config", "instance_config", "output_config", "batch_size",
	"starting_replica_count", "machine_spec", "pools", "spot", "start_timeout",
}

func (r *batchJobResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if r.session == nil || req.Plan.Raw.IsNull() {
		return
	}
	if req.State.Raw.IsNull() {
		r.planDefaults(ctx, req, resp)
		return
	}
	settle(req, resp)
	plan, _ := r.decode(ctx, resp.Plan.Raw, &resp.Diagnostics)
	state, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics)
	switch {
	case !ok:
	// It goes by meaning: writing out a default runs nothing again.
	case !known(resp.Plan.Raw, workAttributes...) || !plan.toAPI().Equal(state.toAPI().BatchWork):
		for _, name := range workAttributes {
			resp.RequiresReplace.Append(path.Root(name)) // Terraform heeds those that differ
		}
		resp.Diagnostics.AddWarning("A batch prediction job will run again", fmt.Sprintf(
			"%s is %s. This change replaces it with a job that starts from the first row. The results so far stay in %s.",
			state.ID, state.State, state.OutputDirectory))
	case state.State == ebb.JobFailed || state.State == ebb.JobCancelled:
		resp.Diagnostics.AddWarning("Batch prediction job did not finish", fmt.Sprintf(
			"%s is %s: %s\n\nApply with -replace to run it again.", state.ID, state.State, state.StatusMessage))
	}
}

func (r *batchJobResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan, ok := r.decode(ctx, req.Plan.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	timeout, problems := plan.Timeouts.Create(ctx, defaultJobTimeout)
	if resp.Diagnostics.Append(problems...); problems.HasError() {
		return
	}
	submitCtx, cancel := outlasting(ctx)
	defer cancel()
	job, err := r.client.SubmitJob(submitCtx, ebb.Location(plan.Project, plan.Location), plan.toAPI())
	if err != nil {
		r.fail(&resp.Diagnostics, "create", req.Config.Raw, err)
		return
	}
	if !isFalse(plan.WaitForCompletion) {
		job = r.await(ctx, job, timeout, &resp.Diagnostics)
	}
	// Saved however the wait ended, so that the job is never lost.
	r.save(context.WithoutCancel(ctx), plan.refreshed(job), req.Plan.Raw, &resp.State, &resp.Diagnostics)
}

// await waits for a new job and reports how it went. An error taints it, so that the next apply runs it again.
func (r *batchJobResource) await(ctx context.Context, job ebb.BatchJob, timeout time.Duration, diags *diag.Diagnostics) ebb.BatchJob {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stop := logProgress(waiting, r.client, job.Name, func(job ebb.BatchJob) string {
		return strings.TrimSpace(fmt.Sprintf("%s: %d rows succeeded, %d failed, %d to go. %s",
			job.State, job.Stats.Successful, job.Stats.Failed, job.Stats.Incomplete, job.StatusMessage))
	})
	job, err := r.client.WaitJob(waiting, job)
	stop()
	switch {
	case err != nil && ctx.Err() != nil:
		// Not an error: after Ctrl-C nothing that depends on the job is applied, and hours of work should not be tainted.
		diags.AddWarning("Batch prediction job goes on", fmt.Sprintf("Stopped waiting for %s. Destroy it to cancel it.", job.Name))
	case err != nil:
		diags.AddError("Stopped waiting for ebb_batch_prediction_job", fmt.Sprintf(
			"%s has not ended (timeouts.create is %s): %v. It goes on. The next apply replaces it, unless you `terraform untaint` it.",
			job.Name, ebb.Duration(timeout), err))
	case job.Error != nil:
		diags.AddError("Batch prediction job did not finish", fmt.Sprintf("%s is %s: %v\n\n%s", job.Name, job.State, job.Error, tally(job)))
	case job.Stats.Failed > 0:
		diags.AddWarning("Some rows failed", fmt.Sprintf("%s The first error: %v", tally(job), job.PartialFailures[0]))
	}
	return job
}

func tally(job ebb.BatchJob) string {
	s := job.Stats
	if s.Successful+s.Failed == 0 {
		return "It has no results."
	}
	return fmt.Sprintf("%d of %d rows succeeded and %d failed; the results are in %s.",
		s.Successful, s.Successful+s.Failed+s.Incomplete, s.Failed, job.OutputDirectory)
}

func (r *batchJobResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	state, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics)
	if !ok || !r.online() {
		return
	}
	job, err := client.Get[ebb.BatchJob](ctx, r.client, state.ID)
	// Only a job that has ended can be deleted. Forgetting it would have the next apply run it again, unasked.
	if ebb.CodeOf(err) == ebb.NotFound && state.State != "" {
		resp.Diagnostics.AddWarning("Batch prediction job was deleted", fmt.Sprintf(
			"The controller has no record of %s, which was %s when last seen. Apply with -replace to run it again, or remove it.", state.ID, state.State))
		return
	}
	r.finishRead(ctx, state.refreshed(job), err, req.State.Raw, resp)
}

func (r *batchJobResource) find(ctx context.Context, in scope) ([]tftypes.Value, error) {
	return findAs(ctx, &r.base, in, func(blank batchJobState, job ebb.BatchJob) (batchJobState, bool) { return blank.refreshed(job), true })
}

func (r *batchJobResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	plan, ok := r.decode(ctx, req.Plan.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	job, err := client.Do[ebb.BatchJob](ctx, r.client, client.Update(plan.ID, plan.toAPI()))
	if err != nil {
		r.fail(&resp.Diagnostics, "update", req.Config.Raw, err)
		return
	}
	r.save(ctx, plan.refreshed(job), req.Plan.Raw, &resp.State, &resp.Diagnostics)
}

func (r *batchJobResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	state, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	timeout, problems := state.Timeouts.Delete(ctx, defaultDeleteTimeout)
	if resp.Diagnostics.Append(problems...); problems.HasError() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	job, err := r.client.CancelJob(ctx, state.ID)
	if err == nil {
		_, err = r.client.WaitJob(ctx, job)
	}
	if err == nil {
		err = r.client.Delete(ctx, state.ID)
	}
	if err != nil && ebb.CodeOf(err) != ebb.NotFound {
		r.fail(&resp.Diagnostics, "delete", req.State.Raw, err)
	}
}

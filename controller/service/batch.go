package service

import (
	"cmp"
	"context"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateBatchJob submits a job. It owns an endpoint under its own name and an ordinary deployment there, so that
// quota, pools, usage and adoption hold for it as for any other.
func (s *Service) CreateBatchJob(ctx context.Context, parent ebb.Name, job ebb.BatchJob, opt Options) (ebb.BatchJob, error) {
	var deployment ebb.Name // stays empty if the request is a repeat
	a := deployerAct("CreateBatchPredictionJob", ebb.KindBatchJob.Name(parent, randomNumber(19))).with(string(job.Model))
	reply, err := command(ctx, s, a, opt, func(tx *store.Tx) (_ ebb.BatchJob, err error) {
		if job.Name, err = newName(ebb.KindBatchJob, parent, a.target.ID(), job.Validate()); err != nil {
			return job, err
		}
		files := append([]ebb.URI{job.Output.URIPrefix}, job.Input.URIs...)
		if err := allowed(tx, s.Caller(ctx), parent, func(a ebb.Allowance) error { return a.CheckURIs(files...) }); err != nil {
			return job, err
		}
		job.Times = s.created()
		// A request holds up to MaxRowBytes of rows, and the parameters besides.
		endpoint := ebb.Endpoint{Name: job.Name, MaxRequestBytes: 2 * ebb.MaxRowBytes, Times: job.Times}
		if err := store.Endpoints.Create(tx, job.Name, endpoint); err != nil {
			return job, err
		}
		run := ebb.BatchRun{Job: job.Name}
		d, err := s.DeployBatchJob(ctx, tx, job.BatchWork, &run)
		if err != nil {
			return job, err
		}
		if d.Version.Container.Routes(d.Name).Predict == "" {
			return job, ebb.Invalid("model", "%s has invoke routes and no predict route, which a batch job needs", job.Model)
		}
		deployment = d.Name
		job.BatchStatus = ebb.BatchStatus{State: ebb.JobPending, OutputDirectory: job.Output.Directory(d.Version.DisplayName, job.CreateTime)}
		return job, cmp.Or(tx.AnnounceJob(job), store.BatchRuns.Put(tx, job.Name, run))
	})
	if err == nil && deployment != "" && !opt.ValidateOnly {
		s.Reconciler.DeploymentChanged(deployment)
	}
	return reply, err
}

// DeployBatchJob records a deployment for a run. The caller stores the run, and then tells the reconciler.
func (s *Service) DeployBatchJob(ctx context.Context, tx *store.Tx, work ebb.BatchWork, run *ebb.BatchRun) (ebb.Deployment, error) {
	launch := Launch{Timeout: work.StartTimeout}
	d, op, err := s.deploy(tx, s.Caller(ctx), ebb.KindDeployment.Name(run.Job, launch.id()), work.Deployment(), launch)
	if err != nil {
		return d, err
	}
	run.Deployment, run.Deploy = d.Name, op.Name
	return d, store.Operations.Put(tx, op.Name, op)
}

// UpdateBatchJob replaces what describes a job. What it does cannot change.
func (s *Service) UpdateBatchJob(ctx context.Context, name ebb.Name, job ebb.BatchJob, opt Options) (ebb.BatchJob, error) {
	return command(ctx, s, deployerAct("UpdateBatchPredictionJob", name), opt, func(tx *store.Tx) (ebb.BatchJob, error) {
		return store.BatchJobs.Update(tx, name, func(old *ebb.BatchJob) error {
			if err := job.Validate().Err(); err != nil {
				return err
			}
			if !job.Equal(old.BatchWork) {
				return ebb.Errorf(ebb.FailedPrecondition,
					"only the display_name, description, labels and max_replica_count of batch prediction job %s can change. Submit a new job.", name.ID())
			}
			job.Name, job.BatchStatus, job.Times = name, old.BatchStatus, s.updated(old.Times)
			*old = job
			return nil
		})
	})
}

// CancelBatchJob starts stopping a job. The results so far are written. It does nothing to a job that has ended.
func (s *Service) CancelBatchJob(ctx context.Context, name ebb.Name, opt Options) (ebb.BatchJob, error) {
	return command(ctx, s, deployerAct("CancelBatchPredictionJob", name), opt, func(tx *store.Tx) (ebb.BatchJob, error) {
		job, err := store.BatchJobs.Get(tx, name)
		if err != nil || job.State.Ended() {
			return job, err
		}
		job.State, job.Times = ebb.JobCancelling, s.updated(job.Times)
		return job, tx.AnnounceJob(job)
	})
}

// DeleteBatchJob deletes the record of a job that has ended. Its results stay.
func (s *Service) DeleteBatchJob(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, deployerAct("DeleteBatchPredictionJob", name), opt, func(tx *store.Tx) (Empty, error) {
		job, err := store.BatchJobs.Get(tx, name)
		if err != nil {
			return Empty{}, err
		}
		if !job.State.Ended() {
			return Empty{}, ebb.Errorf(ebb.FailedPrecondition, "batch prediction job %s is %s. Cancel it, and wait for it to end.", name.ID(), job.State)
		}
		return Empty{}, store.BatchJobs.Delete(tx, name)
	})
}

// WaitBatchJob returns a job as soon as it has ended, or as it is after wait.
func (s *Service) WaitBatchJob(ctx context.Context, name ebb.Name, wait time.Duration) (ebb.BatchJob, error) {
	return await(ctx, s, name, wait, func(tx *store.Tx) (ebb.BatchJob, bool, error) {
		job, err := store.BatchJobs.Get(tx, name)
		if err == nil {
			err = addReplicaStatus(tx, &job)
		}
		return job, job.State.Ended(), err
	})
}

// ListBatchJobs returns the jobs of a location.
func (s *Service) ListBatchJobs(ctx context.Context, parent ebb.Name, p Paging) (ebb.Page[ebb.BatchJob], error) {
	page, err := List(ctx, s, store.BatchJobs, parent+"/", p)
	if err != nil {
		return page, err
	}
	return page, s.Store.Read(ctx, func(tx *store.Tx) error {
		for i := range page.Items {
			if err := addReplicaStatus(tx, &page.Items[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func addReplicaStatus(tx *store.Tx, job *ebb.BatchJob) error {
	deployments, err := store.Deployments.List(tx, job.Name+"/")
	for _, d := range deployments {
		job.AvailableReplicaCount, job.StatusMessage = d.Status.AvailableReplicaCount, d.Status.Message
	}
	return err
}

// BatchJobLogs returns the last lines of each replica of a job that has not ended.
func (s *Service) BatchJobLogs(ctx context.Context, name ebb.Name, lines int) (ebb.Page[ebb.ReplicaLog], error) {
	run, err := Get(ctx, s, store.BatchRuns, name)
	if ebb.CodeOf(err) == ebb.NotFound {
		err = ebb.Errorf(ebb.NotFound, "batch prediction job %s does not exist, or has ended and has no replicas", name)
	}
	if err != nil {
		return ebb.Page[ebb.ReplicaLog]{}, err
	}
	return s.Logs(ctx, run.Deployment, lines)
}

package api

import (
	"context"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func batchRoutes(s *service.Service) []route {
	kind := ebb.KindBatchJob
	return []route{
		withBody(http.MethodPost, collection(kind), "CreateBatchPredictionJob", "Submit a batch prediction job",
			func(ctx context.Context, c call, body ebb.BatchJob) (ebb.BatchJob, error) {
				return s.CreateBatchJob(ctx, c.name, body, c.options)
			}),
		plain(http.MethodGet, collection(kind), "ListBatchPredictionJobs", "List batch prediction jobs",
			func(ctx context.Context, c call) (ebb.Page[ebb.BatchJob], error) {
				return s.ListBatchJobs(ctx, c.name, c.paging)
			}, pageSizeParam, pageTokenParam),
		plain(http.MethodGet, item(kind), "GetBatchPredictionJob", "Get a batch prediction job and its progress, or wait for it to end",
			func(ctx context.Context, c call) (ebb.BatchJob, error) {
				return s.WaitBatchJob(ctx, c.name, c.patience())
			}, waitParam),
		withBody(http.MethodPut, item(kind), "UpdateBatchPredictionJob", "Replace what describes a batch prediction job",
			func(ctx context.Context, c call, body ebb.BatchJob) (ebb.BatchJob, error) {
				return s.UpdateBatchJob(ctx, c.name, body, c.options)
			}),
		plain(http.MethodPost, place{kind, "/cancel"}, "CancelBatchPredictionJob", "Stop a batch prediction job, and keep its results so far",
			func(ctx context.Context, c call) (ebb.BatchJob, error) {
				return s.CancelBatchJob(ctx, c.name, c.options)
			}),
		plain(http.MethodDelete, item(kind), "DeleteBatchPredictionJob", "Delete a batch prediction job that has ended, but not its results",
			func(ctx context.Context, c call) (service.Empty, error) {
				return s.DeleteBatchJob(ctx, c.name, c.options)
			}),
		plain(http.MethodGet, place{kind, "/logs"}, "GetBatchPredictionJobLogs", "Get the last log lines of each of a job's replicas",
			func(ctx context.Context, c call) (ebb.Page[ebb.ReplicaLog], error) {
				return s.BatchJobLogs(ctx, c.name, c.logs.Lines)
			}, linesParam),
	}
}

package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func routes(s *service.Service) []route {
	projects := stored(s, ebb.KindProject, "Project", store.Projects, s.CreateProject, s.UpdateProject, s.DeleteProject)
	projects.list = atTop(s.ListProjects)
	return slices.Concat(
		accessRoutes(s),
		stored(s, ebb.KindModel, "Model", store.Models, s.CreateModel, s.UpdateModel, s.DeleteModel).routes(),
		stored(s, ebb.KindEndpoint, "Endpoint", store.Endpoints, s.CreateEndpoint, s.UpdateEndpoint, s.DeleteEndpoint).routes(),
		stored(s, ebb.KindSpec, "AutoscalingSpec", store.Specs, s.CreateSpec, s.UpdateSpec, s.DeleteSpec).routes(),
		stored(s, ebb.KindSecret, "Secret", store.Secrets, s.CreateSecret, s.UpdateSecret, s.DeleteSecret).routes(),
		stored(s, ebb.KindPool, "Pool", store.Pools, s.CreatePool, s.UpdatePool, s.DeletePool).routes(),
		projects.routes(),
		[]route{list(s, place{ebb.KindModel, "/versions"}, "ListModelVersions", "List a model's versions", store.ModelVersions, "@")},
		trafficRoutes(s), deploymentRoutes(s), operationRoutes(s), projectRoutes(s), batchRoutes(s), hostRoutes(s), operatorRoutes(s), backupRoutes(s),
		insightRoutes(s),
	)
}

// list serves the documents whose names are the one in the path, then separator, then anything.
func list[T any](s *service.Service, at place, id, summary string, table store.Table[T], separator ebb.Name) route {
	return plain(http.MethodGet, at, id, summary, func(ctx context.Context, c call) (ebb.Page[T], error) {
		return service.List(ctx, s, table, c.name+separator, c.paging)
	}, pageSizeParam, pageTokenParam)
}

func trafficRoutes(s *service.Service) []route {
	at := place{ebb.KindEndpoint, "/trafficSplit"}
	return []route{
		withBody(http.MethodPut, at, "SetTrafficSplit", "Replace an endpoint's traffic split",
			func(ctx context.Context, c call, body ebb.TrafficSplit) (ebb.TrafficSplit, error) {
				return s.SetTrafficSplit(ctx, c.name, body, c.options)
			}),
		plain(http.MethodDelete, at, "ReleaseTrafficSplit", "Stop managing a traffic split, and leave its shares as they are",
			func(ctx context.Context, c call) (ebb.TrafficSplit, error) {
				return s.ReleaseTrafficSplit(ctx, c.name, c.owner, c.options)
			}, text("owner", "The split's owner. Any other value does nothing.", func(c *call) *string { return &c.owner })),
	}
}

func deploymentRoutes(s *service.Service) []route {
	kind := ebb.KindDeployment
	listAll := func(ctx context.Context, c call) (ebb.Page[ebb.DeployedModel], error) {
		return s.ListDeployments(ctx, c.name, c.paging)
	}
	return []route{
		withBody(http.MethodPost, collection(kind), "Deploy", "Start deploying a model version",
			func(ctx context.Context, c call, body ebb.DeployedModel) (ebb.Operation, error) {
				return s.Deploy(ctx, c.name, body, c.timeout, c.options)
			}, timeoutParam),
		plain(http.MethodGet, collection(kind), "ListDeployedModels", "List an endpoint's deployed models", listAll, pageSizeParam, pageTokenParam),
		plain(http.MethodGet, place{ebb.KindProject, "/" + kind.Collection}, "ListProjectDeployedModels", "List a project's deployed models",
			listAll, pageSizeParam, pageTokenParam),
		plain(http.MethodGet, item(kind), "GetDeployedModel", "Get a deployed model and its status",
			func(ctx context.Context, c call) (ebb.DeployedModel, error) { return s.GetDeployment(ctx, c.name) }),
		withBody(http.MethodPatch, item(kind), "UpdateDeployedModel", "Start changing a deployed model in place",
			func(ctx context.Context, c call, body ebb.DeployedModel) (ebb.Operation, error) {
				return s.UpdateDeployment(ctx, c.name, body.Settings, c.mask, c.timeout, c.options)
			}, maskParam, timeoutParam),
		plain(http.MethodDelete, item(kind), "Undeploy", "Start draining and removing a deployed model",
			func(ctx context.Context, c call) (ebb.Operation, error) { return s.Undeploy(ctx, c.name, c.options) }),
		list(s, place{kind, "/replicas"}, "ListReplicas", "List a deployed model's replicas", store.Replicas, "/"),
		list(s, place{kind, "/decisions"}, "ListDecisions", "List a deployed model's scaling decisions, oldest first", store.Decisions, "/"),
		plain(http.MethodGet, place{kind, "/recording"}, "GetRecording", "Get the last week of a deployed model's traffic, for a replay",
			func(ctx context.Context, c call) (ebb.Recording, error) { return s.Recording(ctx, c.name) }),
		plain(http.MethodGet, place{kind, "/logs"}, "GetLogs", "Get the last log lines of each replica",
			func(ctx context.Context, c call) (ebb.Page[ebb.ReplicaLog], error) {
				return s.Logs(ctx, c.name, c.logs.Lines)
			}, linesParam),
	}
}

func operationRoutes(s *service.Service) []route {
	kind := ebb.KindOperation
	return []route{
		list(s, collection(kind), "ListOperations", "List operations", store.Operations, "/"),
		plain(http.MethodGet, item(kind), "GetOperation", "Get an operation, or wait for it",
			func(ctx context.Context, c call) (ebb.Operation, error) {
				return s.WaitOperation(ctx, c.name, c.patience())
			}, waitParam),
		plain(http.MethodPost, place{kind, "/cancel"}, "CancelOperation", "Make a running deploy or update fail, which undoes it",
			func(ctx context.Context, c call) (ebb.Operation, error) {
				return s.CancelOperation(ctx, c.name, c.options)
			}),
	}
}

func projectRoutes(s *service.Service) []route {
	at := place{ebb.KindProject, "/quota"}
	quota := func(c call) ebb.Name { return ebb.QuotaName(c.name.ID()) }
	return []route{
		withBody(http.MethodPost, at, "CreateQuota", "Set a quota on a project that has none",
			func(ctx context.Context, c call, body ebb.Quota) (ebb.Quota, error) {
				return s.CreateQuota(ctx, quota(c), body, c.options)
			}),
		plain(http.MethodGet, at, "GetQuota", "Get a project's quota",
			func(ctx context.Context, c call) (ebb.Quota, error) {
				return service.Get(ctx, s, store.Quotas, quota(c))
			}),
		withBody(http.MethodPut, at, "UpdateQuota", "Replace a project's quota",
			func(ctx context.Context, c call, body ebb.Quota) (ebb.Quota, error) {
				return s.UpdateQuota(ctx, quota(c), body, c.options)
			}),
		plain(http.MethodDelete, at, "DeleteQuota", "Lift a project's quota",
			func(ctx context.Context, c call) (service.Empty, error) {
				return s.DeleteQuota(ctx, quota(c), c.options)
			}),
		plain(http.MethodGet, place{ebb.KindProject, "/usage"}, "GetUsage", "Get running time and cost by day, deployed model and pool",
			func(ctx context.Context, c call) (ebb.Page[ebb.Usage], error) {
				return s.Usage(ctx, c.name, c.usage.Period)
			}, periodParam),
	}
}

package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func insightRoutes(s *service.Service) []route {
	kind := ebb.KindDeployment
	return []route{
		plain(http.MethodGet, place{nil, "/overview"}, "GetOverview", "Get every endpoint, deployed model, pool and quota, with its present use",
			func(ctx context.Context, _ call) (ebb.Overview, error) { return s.Overview(ctx) }),
		plain(http.MethodGet, place{kind, "/live"}, "GetLiveDeployedModel", "Get a deployed model's load, standing decision and replicas",
			func(ctx context.Context, c call) (ebb.LiveDeployment, error) { return s.Live(ctx, c.name) }),
		plain(http.MethodGet, place{kind, "/history"}, "GetHistory", "Get a deployed model's recent replicas, signals, requests and latency",
			func(ctx context.Context, c call) (ebb.History, error) { return s.History(ctx, c.name, c.span) },
			duration("span", "How far back to go. The default is "+ebb.Duration(service.DefaultSpan).String()+".",
				func(c *call) *ebb.Duration { return &c.span })),
		plain(http.MethodGet, place{kind, "/usage"}, "GetDeployedModelUsage",
			fmt.Sprintf("Get a deployed model's running time and cost on each of the last %d days", service.UsageDays),
			func(ctx context.Context, c call) (ebb.Page[ebb.Usage], error) { return s.DeploymentUsage(ctx, c.name) }),
	}
}

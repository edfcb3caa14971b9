package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// operatorRoutes are for someone who looks after a deployment, and change none of its settings.
func operatorRoutes(s *service.Service) []route {
	kind := ebb.KindDeployment
	return []route{
		plain(http.MethodGet, place{kind, "/logs/follow"}, "FollowLogs", "Wait for the log lines that follow a cursor",
			func(ctx context.Context, c call) (ebb.LogBatch, error) {
				c.logs.Wait = c.patience()
				return s.FollowLogs(ctx, c.name, c.logs)
			},
			text("cursor", "The cursor of the previous reply. Without one, the last lines are returned at once.", func(c *call) *string { return &c.logs.Cursor }),
			text("replica", "Only the replicas whose ID starts with this.", func(c *call) *string { return &c.logs.Replica }),
			duration("wait", "How long to wait for something new; at most 2m.", func(c *call) *ebb.Duration { return &c.wait }),
			linesParam),
		plain(http.MethodPost, place{kind, "/wake"}, "Wake", "Start a deployed model that is at zero, without waiting for it",
			func(ctx context.Context, c call) (service.Empty, error) { return s.Wake(ctx, c.name, c.options) }),
		plain(http.MethodGet, place{nil, "/usage"}, "GetUsageReport", "Add up running time and cost by deployed model, label, day or the like",
			func(ctx context.Context, c call) (ebb.UsageReport, error) { return s.UsageReport(ctx, c.usage) },
			text("under", "The full name of a project, endpoint, deployed model or batch job. The default is all.",
				func(c *call) *string { return (*string)(&c.usage.Under) }),
			param{"by", "string", "Separated by commas: " + strings.Join(ebb.UsageKeys(), ", ") + ".", func(c *call, value string) error {
				c.usage.By = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
				return nil
			}},
			periodParam),
	}
}

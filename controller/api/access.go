package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func accessRoutes(s *service.Service) []route {
	audit := func(ctx context.Context, c call) (ebb.Page[ebb.AuditEntry], error) {
		return s.ListAudit(ctx, c.name, c.paging)
	}
	return slices.Concat(
		documents[ebb.APIKey]{
			kind: ebb.KindAPIKey, title: "APIKey", get: s.GetAPIKey, list: atTop(s.ListAPIKeys),
			create: s.CreateAPIKey, update: s.UpdateAPIKey, delete: s.DeleteAPIKey,
		}.routes(),
		documents[ebb.TrustRule]{
			kind: ebb.KindTrustRule, title: "TrustRule", get: s.GetTrustRule, list: atTop(s.ListTrustRules),
			create: s.CreateTrustRule, update: s.UpdateTrustRule, delete: s.DeleteTrustRule,
		}.routes(),
		[]route{
			plain(http.MethodGet, place{nil, "/caller"}, "GetCaller", "Get who the token stands for, and its roles",
				func(ctx context.Context, _ call) (ebb.Caller, error) { return *s.Caller(ctx), nil }),
			withBody(http.MethodPost, place{nil, "/tokens"}, "CreateToken", "Make a short-lived token that is no stronger than the caller's",
				func(ctx context.Context, c call, body ebb.TokenRequest) (ebb.Token, error) {
					return s.CreateToken(ctx, body, c.options)
				}),
			plain(http.MethodGet, place{nil, "/audit"}, "ListAudit", "List who changed what, the newest first", audit, pageSizeParam, pageTokenParam),
			plain(http.MethodGet, place{ebb.KindProject, "/audit"}, "ListProjectAudit", "List who changed what in a project, the newest first",
				audit, pageSizeParam, pageTokenParam),
		},
	)
}

package api

import (
	"context"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func hostRoutes(s *service.Service) []route {
	kind := ebb.KindHost
	switchGPU := func(inUse bool) func(context.Context, call, ebb.GPURequest) (ebb.Host, error) {
		return func(ctx context.Context, c call, body ebb.GPURequest) (ebb.Host, error) {
			return s.SwitchGPU(ctx, c.name, body, inUse, c.options)
		}
	}
	return []route{
		plain(http.MethodGet, place{nil, "/gateways"}, "ListGateways", "List the lone gateways and the standby controllers",
			func(ctx context.Context, _ call) (ebb.Page[ebb.Gateway], error) { return s.ListGateways(ctx) }),
		plain(http.MethodGet, collection(kind), "ListHosts", "List the machines that run ebb agent",
			func(ctx context.Context, _ call) (ebb.Page[ebb.Host], error) { return s.ListHosts(ctx) }),
		plain(http.MethodGet, item(kind), "GetHost", "Get one host",
			func(ctx context.Context, c call) (ebb.Host, error) { return s.GetHost(ctx, c.name) }),
		withBody(http.MethodPost, place{kind, "/joinToken"}, "CreateJoinToken", "Make a single-use token with which a machine joins as this host",
			func(ctx context.Context, c call, body ebb.JoinRequest) (ebb.JoinToken, error) {
				return s.InviteHost(ctx, c.name, body, c.options)
			}),
		withBody(http.MethodPost, place{kind, "/drain"}, "DrainHost", "Move a host's replicas elsewhere, and give it no more",
			func(ctx context.Context, c call, body ebb.DrainRequest) (ebb.Host, error) {
				return s.DrainHost(ctx, c.name, body, c.options)
			}),
		plain(http.MethodPost, place{kind, "/undrain"}, "UndrainHost", "Let a host take replicas again",
			func(ctx context.Context, c call) (ebb.Host, error) { return s.UndrainHost(ctx, c.name, c.options) }),
		withBody(http.MethodPost, place{kind, "/disableGpu"}, "DisableGpu", "Take a GPU out of use, and move its replicas", switchGPU(false)),
		withBody(http.MethodPost, place{kind, "/enableGpu"}, "EnableGpu", "Put a GPU back in use, whatever took it out", switchGPU(true)),
		plain(http.MethodDelete, item(kind), "RemoveHost", "Forget a host, and refuse its tokens and certificate",
			func(ctx context.Context, c call) (service.Empty, error) {
				return s.RemoveHost(ctx, c.name, c.force, c.options)
			},
			boolean("force", "Remove it even if it has replicas.", func(c *call) *bool { return &c.force })),
	}
}

package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Overview returns what runs now, in every project that the token may see.
func (c *Client) Overview(ctx context.Context) (ebb.Overview, error) {
	return Get[ebb.Overview](ctx, c, "overview")
}

// Live returns a deployment's load, its standing decision and its replicas.
func (c *Client) Live(ctx context.Context, deployment ebb.Name) (ebb.LiveDeployment, error) {
	return Get[ebb.LiveDeployment](ctx, c, deployment+"/live")
}

// History returns the latest span of a deployment's past. Zero is the default.
func (c *Client) History(ctx context.Context, deployment ebb.Name, span time.Duration) (ebb.History, error) {
	return Do[ebb.History](ctx, c, Call{Method: http.MethodGet, Path: deployment + "/history", Query: url.Values{"span": {span.String()}}})
}

// DeploymentUsage returns a deployment's running time and cost on each of the last 30 days.
func (c *Client) DeploymentUsage(ctx context.Context, deployment ebb.Name) ([]ebb.Usage, error) {
	return List[ebb.Usage](ctx, c, deployment+"/usage")
}

// DashboardLink returns an address that opens the dashboard signed in, so it is as secret as the token.
// That is in the fragment, which a browser never sends.
func (c *Client) DashboardLink() string { return c.address + "/ui/#token=" + url.QueryEscape(c.token) }

package client

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// LogQuery says which lines FollowLogs returns.
type LogQuery struct {
	Cursor  string // from the previous batch; empty starts at the last Lines of each replica
	Lines   int
	Replica string // the start of an ID; empty means all
}

// FollowLogs returns the lines that follow the cursor. It waits a while for some, and may return none.
func (c *Client) FollowLogs(ctx context.Context, deployment ebb.Name, q LogQuery) (ebb.LogBatch, error) {
	query := url.Values{"cursor": {q.Cursor}, "lines": {strconv.Itoa(q.Lines)}, "replica": {q.Replica}, "wait": {longPoll.String()}}
	return Do[ebb.LogBatch](ctx, c, Call{Method: http.MethodGet, Path: deployment + "/logs/follow", Query: query})
}

// Wake starts a deployment that is at zero, and does not wait for it.
func (c *Client) Wake(ctx context.Context, deployment ebb.Name) error {
	_, err := Do[struct{}](ctx, c, Call{Method: http.MethodPost, Path: deployment + "/wake"})
	return err
}

// UsageReport adds up running time and cost.
func (c *Client) UsageReport(ctx context.Context, q ebb.UsageQuery) (ebb.UsageReport, error) {
	query := url.Values{"under": {string(q.Under)}, "period": {q.Period}, "by": {strings.Join(q.By, ",")}}
	return Do[ebb.UsageReport](ctx, c, Call{Method: http.MethodGet, Path: "usage", Query: query})
}

// Predict posts a body to a route of an endpoint, such as ":predict", and returns the reply whatever its status.
// Unlike other calls it is never repeated, has no time limit of its own, and follows no redirect.
func (c *Client) Predict(ctx context.Context, endpoint ebb.Name, route, contentType string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.EndpointURL(endpoint)+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	authorization, err := c.bearer(ctx)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", authorization)
	req.Header.Set("Content-Type", contentType)
	reply, err := c.http.HTTPClient.Transport.RoundTrip(req)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	return reply, nil
}

// URL returns the controller's URL.
func (c *Client) URL() string { return c.address }

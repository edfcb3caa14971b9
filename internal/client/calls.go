package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const longPoll = 50 * time.Second // below the minute at which many proxies give up

// Get returns a resource by its full name.
func Get[T any](ctx context.Context, c *Client, name ebb.Name) (T, error) {
	return Do[T](ctx, c, Call{Method: http.MethodGet, Path: name})
}

// List returns every item of a collection, such as "projects/p/locations/l/models".
func List[T any](ctx context.Context, c *Client, collection ebb.Name) (items []T, err error) {
	for call := (Call{Method: http.MethodGet, Path: collection}); ; {
		page, err := Do[ebb.Page[T]](ctx, c, call)
		items = append(items, page.Items...)
		if err != nil || page.NextPageToken == "" {
			return items, err
		}
		call = call.with("page_token", page.NextPageToken)
	}
}

// Create is the call that creates a resource under parent. An endpoint's ID may be empty.
func Create[T any](kind *ebb.Kind, parent ebb.Name, id string, resource T) Call {
	return Call{http.MethodPost, kind.In(parent), url.Values{"id": {id}}, resource}
}

// Update is the call that replaces a resource's fields.
func Update[T any](name ebb.Name, resource T) Call {
	return Call{Method: http.MethodPut, Path: name, Body: resource}
}

// Delete deletes a resource other than a deployed model.
func (c *Client) Delete(ctx context.Context, name ebb.Name) error {
	_, err := Do[struct{}](ctx, c, Call{Method: http.MethodDelete, Path: name})
	return err
}

// SetTrafficSplit replaces an endpoint's split.
func (c *Client) SetTrafficSplit(ctx context.Context, endpoint ebb.Name, split ebb.TrafficSplit) (ebb.TrafficSplit, error) {
	return Do[ebb.TrafficSplit](ctx, c, Update(endpoint+"/trafficSplit", split))
}

// ReleaseTrafficSplit ends owner's management of an endpoint's split.
func (c *Client) ReleaseTrafficSplit(ctx context.Context, endpoint ebb.Name, owner string) error {
	_, err := Do[struct{}](ctx, c, Call{Method: http.MethodDelete, Path: endpoint + "/trafficSplit", Query: url.Values{"owner": {owner}}})
	return err
}

// Deploy starts a deploy, which the controller undoes if it has not succeeded within timeout. Zero is the default.
func (c *Client) Deploy(ctx context.Context, endpoint ebb.Name, m ebb.DeployedModel, timeout time.Duration) (ebb.Operation, error) {
	return Do[ebb.Operation](ctx, c, Call{http.MethodPost, ebb.KindDeployment.In(endpoint), url.Values{"timeout": {timeout.String()}}, m})
}

// UpdateDeployment starts changing the fields that mask names.
func (c *Client) UpdateDeployment(ctx context.Context, name ebb.Name, s ebb.Settings, mask ebb.Mask, timeout time.Duration) (ebb.Operation, error) {
	query := url.Values{"update_mask": {mask.String()}, "timeout": {timeout.String()}}
	return Do[ebb.Operation](ctx, c, Call{http.MethodPatch, name, query, s})
}

// Undeploy starts draining and removing a deployed model.
func (c *Client) Undeploy(ctx context.Context, name ebb.Name) (ebb.Operation, error) {
	return Do[ebb.Operation](ctx, c, Call{Method: http.MethodDelete, Path: name})
}

// Cancel makes a running deploy or update fail.
func (c *Client) Cancel(ctx context.Context, operation ebb.Name) error {
	_, err := Do[ebb.Operation](ctx, c, Call{Method: http.MethodPost, Path: operation + "/cancel"})
	return err
}

// Wait returns the operation once it is done, with its failure if it failed. It waits on through a restart of
// the controller, for as long as ctx lasts.
func (c *Client) Wait(ctx context.Context, op ebb.Operation) (ebb.Operation, error) {
	op, err := poll(ctx, c, op.Name, op, func(op ebb.Operation) bool { return op.Done })
	if err == nil && op.Error != nil {
		return op, op.Error
	}
	return op, err
}

// poll long-polls a resource until it is done. With an error it returns the resource as last seen.
func poll[T any](ctx context.Context, c *Client, name ebb.Name, seen T, done func(T) bool) (T, error) {
	for !done(seen) {
		latest, err := Do[T](ctx, c, Call{Method: http.MethodGet, Path: name, Query: url.Values{"wait": {longPoll.String()}}})
		switch {
		case err == nil:
			seen = latest
		case ebb.CodeOf(err) != ebb.Unavailable:
			return seen, err
		default:
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return seen, err
			}
		}
	}
	return seen, nil
}

// Package client calls Ebb's API.
package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Where a client finds the controller unless it is told.
const (
	AddressVariable = "EBB_ADDRESS"
	TokenVariable   = "EBB_TOKEN"
	DefaultAddress  = "http://127.0.0.1:8470"
)

// maxReplyBytes is far above a full page of a list.
const maxReplyBytes = 256 << 20

// Client is safe for concurrent use. Every command carries a random request ID, so each call is safe to retry.
// Its errors are *ebb.Error, with the code Unavailable when the controller could not be reached.
type Client struct {
	address, token string
	gitHub         *gitHubRun // gives tokens in place of that one, if it is set
	http           *retryablehttp.Client
}

// ParseAddress accepts an address as people type it, and returns it as a URL with no trailing slash.
func ParseAddress(address string) (string, error) {
	scheme, rest, given := strings.Cut(strings.TrimSpace(address), "://")
	if !given {
		scheme, rest = "https", scheme
	}
	rest = strings.TrimRight(rest, "/")
	// A token goes out unencrypted only to this machine, or when the address asks for that.
	if host, _, _ := net.SplitHostPort(rest); !given && (strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()) {
		scheme = "http"
	}
	address = strings.ToLower(scheme) + "://" + rest
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" || (u.Scheme != "http" && u.Scheme != "https") {
		return "", errors.New("the controller's address must be a URL such as " + DefaultAddress)
	}
	return address, nil
}

// New returns a client for the controller at address.
func New(address, token string) (*Client, error) {
	address, err := ParseAddress(address)
	if err != nil {
		return nil, err
	}
	c := &Client{address: address, token: ebb.TrimToken(token), http: retrying()}
	if !ebb.IsPrintable(c.token) {
		return nil, errors.New("the token holds a space or a special character; give just the contents of admin-token")
	}
	c.http.HTTPClient.Timeout = 2 * longPoll
	return c, nil
}

func retrying() *retryablehttp.Client {
	c := retryablehttp.NewClient()
	// About seven seconds in all, which outlasts a restart of the controller.
	c.RetryWaitMin, c.RetryWaitMax, c.RetryMax = 100*time.Millisecond, 2*time.Second, 7
	c.Logger, c.ErrorHandler = nil, retryablehttp.PassthroughErrorHandler
	return c
}

// EndpointURL returns where an endpoint serves predictions.
func (c *Client) EndpointURL(name ebb.Name) string { return c.address + "/v1/" + string(name) }

// Call is one request.
type Call struct {
	Method string
	Path   ebb.Name // below /ebb/v1/
	Query  url.Values
	Body   any // sent as JSON, unless nil
}

// Validated returns the call as a check that changes nothing.
func (call Call) Validated() Call { return call.with("validate_only", "true") }

func (call Call) with(key, value string) Call {
	query := url.Values{key: {value}}
	for k, v := range call.Query {
		if k != key {
			query[k] = v
		}
	}
	call.Query = query
	return call
}

// Do sends a call and decodes its reply.
func Do[Reply any](ctx context.Context, c *Client, call Call) (reply Reply, err error) {
	resp, err := c.send(ctx, call)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxReplyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return reply, ebb.Errorf(ebb.Unavailable, "%s sent a reply of more than %d MiB. Is that the controller's address?", c.address, maxReplyBytes>>20)
	} else if err != nil {
		return reply, c.unreachable(ctx, err)
	}
	if resp.StatusCode == http.StatusOK && json.Unmarshal(body, &reply) == nil {
		return reply, nil
	}
	return reply, c.refusal(resp, body)
}

func (c *Client) send(ctx context.Context, call Call) (_ *http.Response, err error) {
	var body []byte
	if call.Body != nil {
		if body, err = json.Marshal(call.Body); err != nil {
			return nil, err
		}
	}
	if call.Method != http.MethodGet && !call.Query.Has("request_id") {
		call = call.with("request_id", rand.Text())
	}
	target := c.address + (&url.URL{Path: "/ebb/v1/" + string(call.Path), RawQuery: call.Query.Encode()}).String()
	req, err := retryablehttp.NewRequestWithContext(ctx, call.Method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	authorization, err := c.bearer(ctx)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", authorization)
	req.Header.Set("Content-Type", "application/json")

	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	return resp, nil
}

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	fix := "Is `ebb serve` running there?"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		fix = "Call it by a name that its certificate has, and trust a private authority: on Linux, with SSL_CERT_FILE"
	}
	return ebb.Errorf(ebb.Unavailable, "cannot reach the controller at %s: %v. %s", c.address, err, fix)
}

func (c *Client) refusal(resp *http.Response, body []byte) error {
	var failure ebb.ErrorReply
	if json.Unmarshal(body, &failure) == nil && failure.Error != nil && failure.Error.Code != "" {
		return failure.Error
	}
	// Never NotFound: a proxy's 404 must not make Terraform forget a resource.
	return ebb.Errorf(ebb.Unavailable, "%s did not answer as an Ebb controller does: %s %.200q", c.address, resp.Status, body)
}

package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Where CI services leave the means to prove who a run is.
const (
	// TerraformCloudVariable has "_EBB" added if the workspace has several tokens.
	TerraformCloudVariable = "TFC_WORKLOAD_IDENTITY_TOKEN"
	gitHubURLVariable      = "ACTIONS_ID_TOKEN_REQUEST_URL"
	gitHubTokenVariable    = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
)

// gitHubReuse is well within the five minutes that one of GitHub's tokens lasts. An apply can take far longer.
const gitHubReuse = time.Minute

// ErrNoToken is FromEnvironment's error where there is nothing to prove who is calling.
var ErrNoToken = errors.New("there is no token")

// FromEnvironment returns a client with the token in TokenVariable, or else the identity of the CI run that it is in.
func FromEnvironment(address string) (*Client, error) {
	token := cmp.Or(ebb.TrimToken(os.Getenv(TokenVariable)), os.Getenv(TerraformCloudVariable+"_EBB"), os.Getenv(TerraformCloudVariable))
	c, err := New(address, token)
	switch issuer := os.Getenv(gitHubURLVariable); {
	case err != nil || token != "":
	case issuer != "":
		// With the address as its audience, the token is of no use anywhere else.
		c.gitHub = &gitHubRun{url: issuer + "&audience=" + url.QueryEscape(c.address), secret: os.Getenv(gitHubTokenVariable)}
	default:
		return nil, ErrNoToken
	}
	return c, err
}

// bearer returns the value of the Authorization header.
func (c *Client) bearer(ctx context.Context) (_ string, err error) {
	token := c.token
	if c.gitHub != nil {
		if token, err = c.gitHub.token(ctx); err != nil {
			return "", fmt.Errorf("ask GitHub Actions for the run's identity: %w", err)
		}
	}
	return "Bearer " + token, nil
}

type gitHubRun struct {
	url, secret string

	mu      sync.Mutex // guards what follows, and has callers share one request
	latest  string
	fetched time.Time
}

func (g *gitHubRun) token(ctx context.Context) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.fetched) < gitHubReuse {
		return g.latest, nil
	}
	ctx, cancel := context.WithTimeout(ctx, gitHubReuse)
	defer cancel()
	req, err := retryablehttp.NewRequestWithContext(ctx, http.MethodGet, g.url, nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+g.secret)
	resp, err := retrying().Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var reply struct{ Value string }
	if err := json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply); err != nil || reply.Value == "" {
		return "", fmt.Errorf("it answered %s, with no token", resp.Status)
	}
	g.latest, g.fetched = reply.Value, time.Now()
	return g.latest, nil
}

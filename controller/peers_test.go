package controller_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestGatewayAndStandbyReachTheLeaderOverTLS(t *testing.T) {
	cert, key, trusting := rigtest.LoopbackCertificate(t)
	c, followers := rigtest.Start(t, "--tls-cert", cert, "--tls-key", key), 1
	if c.Database != "" { // from here on, all goes through the standby, which trusts only its own chain
		c, followers = c.StartPeer(), 2
	}
	t.Setenv("SSL_CERT_FILE", cert)
	rigtest.StartGateway(t, c)

	req := rigtest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, c.Address+"/ebb/v1/gateways", nil))(t)
	req.Header.Set("Authorization", "Bearer "+c.Token)
	resp, err := trusting.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var page ebb.Page[ebb.Gateway]
	if err := json.NewDecoder(resp.Body).Decode(&page); err != nil || resp.TLS == nil || len(page.Items) != followers {
		t.Errorf("%s: the leader knows %+v: %v", resp.Status, page.Items, err)
	}
}

func TestGatewayOfAnotherProtocolExitsAndNamesBoth(t *testing.T) {
	t.Parallel()
	api, cfg := run(t), config(t)
	leader := rigtest.Must(url.Parse(api.Address))(t)
	between := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(leader)
		r.Out.Header.Set("Ebb-Protocol", "0")
	}})
	defer between.Close()
	ctx, cancel := context.WithTimeout(t.Context(), rigtest.Patience)
	defer cancel()
	err := controller.RunGateway(ctx, controller.GatewayConfig{PortConfig: cfg.PortConfig, Controllers: []string{between.URL}, Token: api.Token, Log: cfg.Log})
	rigtest.Contains(t, fmt.Sprint(err), between.URL+" refuses this gateway", `protocol "0"`, fmt.Sprintf("speaks %q", wire.Version), "the same release")
}

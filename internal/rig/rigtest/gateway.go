package rigtest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
)

// Gateway is a real `ebb gateway` process. Its API makes predictions.
type Gateway struct {
	*API
	*daemon
}

// StartGateway starts a gateway that follows these controllers with the first one's token, and returns once it is ready.
func StartGateway(t testing.TB, controllers ...*Controller) *Gateway {
	t.Helper()
	var urls []string
	for _, c := range controllers {
		urls = append(urls, c.Address)
	}
	return StartGatewayAs(t, controllers[0].Token, controllers[0].Token, urls...)
}

// StartGatewayAs is StartGateway with one token for the gateway, and one for its callers.
func StartGatewayAs(t testing.TB, own, callers string, controllers ...string) *Gateway {
	t.Helper()
	address := FreeAddress(t)
	g := &Gateway{Connect(t, rig.Credentials{Address: "http://" + address, Token: callers}), &daemon{
		t: t, logFile: filepath.Join(t.TempDir(), "gateway.log"), env: []string{client.TokenVariable + "=" + own},
		command: []string{Ebb(t), "gateway", "--listen", address, "--controller", strings.Join(controllers, ","), "--shutdown-delay", "0s"},
	}}
	t.Cleanup(func() {
		if g.Stop(os.Interrupt); t.Failed() {
			t.Logf("the gateway's log:\n%s", g.Log())
		}
	})
	g.Resume()
	return g
}

// Resume starts a stopped gateway again, and returns once it is ready.
func (g *Gateway) Resume() {
	g.API.t.Helper()
	g.daemon.Resume()
	g.AwaitReady()
}

// AwaitReady waits until /readyz passes.
func (a *API) AwaitReady() {
	a.t.Helper()
	Eventually(a.t, func() error {
		reply, err := a.Send(http.MethodGet, "/readyz", "")
		if err == nil && reply.Status != http.StatusOK {
			return fmt.Errorf("it is not ready: %s", reply.Body)
		}
		return err
	})
}

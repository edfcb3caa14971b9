package controller

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const sleepingEndpoint ebb.Name = "projects/p/locations/l/endpoints/e"

// send starts a server whose one model never wakes, sends it some bytes, and returns the connection.
func send(ctx context.Context, t *testing.T, text string) net.Conn {
	gw, deployment := gateway.New(gateway.Config{Authenticate: admin}), sleepingEndpoint+"/deployedModels/1"
	gw.SetDeployment(gateway.Deployment{Name: deployment, Routes: ebb.Routes{Predict: "/"}, Hold: time.Hour})
	gw.SetEndpoint(gateway.Endpoint{Name: sleepingEndpoint, Limits: ebb.Endpoint{}.Limits(), Targets: []ebb.Share{{DeployedModel: deployment, Percent: 100}}})
	listener, log := bufconn.Listen(4096), slog.New(slog.DiscardHandler)
	done := make(chan error, 1)
	f := &front{gateway: gw, log: log, ready: make(chan struct{})}
	close(f.ready)
	go func() { done <- f.serve(ctx, &port{Listener: listener}, nil, http.NotFound) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	conn := rigtest.Must(listener.Dial())(t)
	rigtest.Must(io.WriteString(conn, text))(t)
	synctest.Wait()
	return conn
}

func TestConnectionThatStallsInItsHeadersOrBodyIsClosed(t *testing.T) {
	for _, text := range []string{"", "POST /v1/ HTTP/1.1\r\nHost: x\r\n", "POST /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n"} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			rigtest.Must(io.ReadAll(send(t.Context(), t, text)))(t)
			if took := time.Since(start); took > gateway.MaxStall+time.Second {
				t.Errorf("after %q it stayed open for %s", text, took)
			}
		})
	}
}

func TestRequestThatIsStillHeldAtShutdownIsToldToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, shutDown := context.WithCancel(t.Context())
		conn := send(ctx, t, "POST /v1/"+string(sleepingEndpoint)+":rawPredict HTTP/1.1\r\nHost: x\r\n\r\n")
		shutDown()
		rigtest.Contains(t, string(rigtest.Must(io.ReadAll(conn))(t)), "503", "Retry-After", "shutting down")
	})
}

func TestUnusedConnectionDoesNotDelayShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, shutDown := context.WithCancel(t.Context())
		conn, start := send(ctx, t, ""), time.Now()
		shutDown()
		rigtest.Must(io.ReadAll(conn))(t)
		if took := time.Since(start); took > 0 {
			t.Errorf("it was closed after %s", took)
		}
	})
}

func admin(string) (*ebb.Caller, error) { return auth.Admin(), nil }

// Package probe checks a model server's health, as Vertex AI's container contract describes.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Target is a replica that can be probed.
type Target struct {
	Address string
	// Exec runs a command as the replica would, and returns an error unless it exits with 0.
	Exec func(ctx context.Context, command []string) error
}

// A new connection each time shows that the server still accepts them, and never ties up a single-threaded one.
var transport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}

// Check runs a probe once. Its errors hold no port or time, so that equal failures read the same.
func (t Target) Check(ctx context.Context, p ebb.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout.Std())
	defer cancel()

	var what string
	var err error
	switch {
	case len(p.Exec) > 0:
		what, err = p.Exec[0], t.Exec(ctx, p.Exec)
	case p.HTTPGet != "":
		what, err = "GET "+p.HTTPGet, t.get(ctx, p.HTTPGet)
	case p.GRPC != nil:
		what, err = "the gRPC health check", t.askGRPC(ctx, p.GRPC.Service)
	default:
		what, err = "connecting", t.connect(ctx)
	}

	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s took more than %s", what, p.Timeout)
	case errno == syscall.ECONNREFUSED:
		return errors.New("nothing listens on AIP_HTTP_PORT")
	case isErrno:
		err = errno
	}
	return fmt.Errorf("%s failed: %w", what, err)
}

func (t Target) get(ctx context.Context, route string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.Address+route, nil)
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	return nil
}

func (t Target) connect(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.Address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (t Target) askGRPC(ctx context.Context, service string) error {
	conn, err := grpc.NewClient("passthrough:///"+t.Address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err != nil {
		return err
	}
	if reply.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return fmt.Errorf("status %s", reply.GetStatus())
	}
	return nil
}

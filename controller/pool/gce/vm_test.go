package gce_test

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// site is a pool with a real fleet, whose VMs run the real startup script and agent.
type site struct {
	*gce.Pool
	t        *testing.T
	cloud    *gcetest.Server
	fleet    *hosts.Fleet
	settings *ebb.ComputeEnginePool

	dir, address, binary string
}

func openSite(t *testing.T, binary string) *site {
	s := &site{t: t, cloud: gcetest.Start(t), settings: gcetest.Pool(), dir: t.TempDir(), address: "127.0.0.1:0", binary: binary}
	s.open()
	t.Cleanup(s.close)
	return s
}

func (s *site) open() {
	listener := rigtest.Must(net.Listen("tcp", s.address))(s.t)
	s.address = listener.Addr().String()
	log := slog.New(slog.NewTextHandler(s.t.Output(), nil))
	s.fleet = rigtest.Must(hosts.Open(hosts.Config{
		Dir: filepath.Join(s.dir, "hosts"), Listener: listener, URL: "https://" + s.address, Binary: s.binary, Log: log,
	}))(s.t)
	s.Pool = rigtest.Must(gce.Open(gce.Config{
		Dir: filepath.Join(s.dir, "gce"), Fleet: s.fleet, Log: log, Tick: 200 * time.Millisecond, Transport: s.cloud,
	}))(s.t)
}

func (s *site) close() {
	s.Close()
	s.fleet.Close()
}

func (s *site) reopen() pool.Pool {
	s.close()
	s.open()
	return s
}

// Launch adds the pool's settings.
func (s *site) Launch(ctx context.Context, spec pool.Spec) error {
	spec.Settings.ComputeEngine = s.settings
	return s.Pool.Launch(ctx, spec)
}

func server(t *testing.T, args ...string) ebb.Container {
	return ebb.Container{Command: []string{rigtest.TestServer(t)}, Args: args}
}

func TestMeetsTheContract(t *testing.T) {
	t.Parallel()
	pooltest.Contract(t, pooltest.Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			s := openSite(t, rigtest.Ebb(t))
			return s, s.reopen
		},
		// Only a VM could tell that a program is not in its image.
		Serves: server(t), Crashes: server(t, "-crash", "out of memory"), Missing: ebb.Container{Command: []string{"./no-such-program"}},
	})
}

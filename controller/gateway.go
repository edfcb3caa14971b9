package controller

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// GatewayConfig is what `ebb gateway` is told.
type GatewayConfig struct {
	PortConfig
	Controllers []string // any that answers will do, as a standby passes calls on to the leader
	Token       string
	Version     string
	Log         *slog.Logger
}

func (c GatewayConfig) controllers() (all []wire.Peer, err error) {
	peers := newPeers(nil)
	if peers.token = ebb.TrimToken(c.Token); peers.token == "" {
		return nil, fmt.Errorf("set %s to the token with which the gateway follows its controller", client.TokenVariable)
	}
	if len(c.Controllers) == 0 {
		return nil, errors.New("--controller must name at least one")
	}
	for _, address := range c.Controllers {
		if address, err = client.ParseAddress(address); err != nil {
			return nil, fmt.Errorf("--controller: %w", err)
		}
		parsed, _ := url.Parse(address) // ParseAddress has done it
		all = append(all, peers.peer(parsed))
	}
	return all, nil
}

// RunGateway serves predictions, and nothing else, until ctx ends.
func RunGateway(ctx context.Context, cfg GatewayConfig) error {
	controllers, err := cfg.controllers()
	if err != nil {
		return err
	}
	port, err := cfg.open()
	if err != nil {
		return err
	}
	defer port.Close()
	name := fmt.Sprintf("%s:%d", hostName(), port.Addr().(*net.TCPAddr).Port)
	f, err := newFront(store.Gateway{Name: name, Socket: socketID(port.Addr()), Version: cfg.Version}, auth.NewFollower(cfg.KeyTrust), cfg.Log)
	if err != nil {
		return err
	}
	defer f.gateway.Close()

	// It follows for as long as it serves, so that its last requests can still wake a deployment.
	exiting, fail := context.WithCancel(ctx)
	defer fail()
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	followed, tries := make(chan error, 1), -1
	go func() {
		followed <- f.follower.Run(following, func() wire.Peer {
			tries++
			return controllers[tries%len(controllers)]
		})
		fail()
	}()
	cfg.Log.Info("serving", "address", port.url, "version", cfg.Version)
	err = f.serve(exiting, port, f.metrics, func(w http.ResponseWriter, r *http.Request) {
		writeError(w, r, ebb.Errorf(ebb.NotFound, "this is a gateway, which serves only predictions. Call the controller for anything else"))
	})
	stop()
	err = errors.Join(err, <-followed)
	f.leave(context.WithoutCancel(ctx), controllers...)
	return err
}

// socketID is the same for two listeners only if they cannot be open at once. Machines and containers may share a host
// name and an address, but not a running kernel's network namespace. Outside Linux there is only the address to go by.
func socketID(address net.Addr) string {
	kernel, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(kernel, namespace, address)))
}

// leave tells one of the controllers that this gateway serves nothing more.
func (f *front) leave(ctx context.Context, controllers ...wire.Peer) {
	if !f.isReady() {
		return
	}
	var err error
	for _, controller := range controllers {
		if err = f.follower.Leave(ctx, controller); err == nil {
			return
		}
	}
	f.log.Warn(unheardLeaving, "error", err)
}

package docker

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
)

// Network is the bridge that all of an engine's replicas are on. Ebb makes it if it is missing, and never removes it.
const Network = "ebb-replicas"

const mtuOption = "com.docker.network.driver.mtu"

// metadataAddresses hand out cloud credentials: every cloud's usual one, then those of Amazon's ECS and EKS.
//
// A container that may not reach them is given them as its own. Its kernel then answers for them, and takes the rest
// of 169.254.0.0/16 to be on the container's own link, so none of it is sent to the gateway, whatever a socket is bound to.
// Getting round that takes NET_ADMIN or NET_RAW, and it has neither. A firewall rule would take root on the host.
var metadataAddresses = []netip.Addr{
	netip.AddrFrom4([4]byte{169, 254, 169, 254}), netip.AddrFrom4([4]byte{169, 254, 170, 2}), netip.AddrFrom4([4]byte{169, 254, 170, 23}),
}

func (s Spec) networking() *network.NetworkingConfig {
	endpoint := new(network.EndpointSettings)
	if !s.CloudIdentity {
		endpoint.IPAMConfig = &network.EndpointIPAMConfig{LinkLocalIPs: metadataAddresses}
	}
	return &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{Network: endpoint}}
}

// making keeps replicas that start together from each making the network.
var making sync.Mutex

// EnsureNetwork makes Network unless the engine has it. Containers on it cannot reach each other, and have no IPv6,
// over which some clouds serve metadata too.
func (e *Engine) EnsureNetwork(ctx context.Context) error {
	making.Lock()
	defer making.Unlock()
	_, err := e.api.NetworkInspect(ctx, Network, client.NetworkInspectOptions{})
	if !errdefs.IsNotFound(err) {
		return err
	}
	// Old engines let two networks have one name, but never one bridge.
	options := map[string]string{"com.docker.network.bridge.name": "ebb0", "com.docker.network.bridge.enable_icc": "false"}
	// The engine's MTU applies only to its default network, and a cloud's links may take less than Ethernet's.
	if usual, err := e.api.NetworkInspect(ctx, network.NetworkBridge, client.NetworkInspectOptions{}); err == nil && usual.Network.Options[mtuOption] != "" {
		options[mtuOption] = usual.Network.Options[mtuOption]
	}
	if _, err = e.api.NetworkCreate(ctx, Network, client.NetworkCreateOptions{Driver: "bridge", EnableIPv6: new(false), Options: options}); err == nil {
		return nil
	}
	if _, missing := e.api.NetworkInspect(ctx, Network, client.NetworkInspectOptions{}); missing == nil {
		return nil // another ebb made it meanwhile
	}
	return fmt.Errorf("cannot make the Docker network %s: %w", Network, err)
}

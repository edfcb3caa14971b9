package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/witness"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const tunnelProtocol = "ebb-replica"

// Dialer connects a gateway to replicas. It needs no controller for that, unless a replica listens only on the
// loopback address of another machine.
type Dialer struct {
	pass   *pki.Pass
	doors  *wire.Doors
	leader atomic.Pointer[wire.Peer] // nil while this process leads
}

// NewDialer returns a Dialer that knows no hosts yet.
func NewDialer() (*Dialer, error) {
	pass, err := pki.NewPass()
	return &Dialer{pass: pass, doors: wire.NewDoors(pass.ClientConfig)}, err
}

// Lead says that this process leads, and so issues its own pass.
func (d *Dialer) Lead(issue func(publicKey []byte) (pki.Grant, error)) {
	d.leader.Store(nil)
	d.pass.RenewFrom(issue)
}

// follow has the next poll ask for a new pass. A restored backup may have brought another authority.
func (d *Dialer) follow(leader wire.Peer) {
	d.leader.Store(&leader)
	d.pass.RenewFrom(nil)
}

// SetDoors says where the hosts' agents are.
func (d *Dialer) SetDoors(doors []wire.Door) { d.doors.Set(doors) }

// Dial is a gateway.Config.Dial. However old the route is, the connection leads to that replica and no other.
func (d *Dialer) Dial(ctx context.Context, deployment ebb.Name, r gateway.Replica) (net.Conn, error) {
	if r.Host != "" {
		return d.doors.Dial(ctx, r.Host, r.ID)
	}
	conn, err := dialWitnessed(ctx, r)
	if leader := d.leader.Load(); err != nil && leader != nil && onLoopback(r.Address) {
		return dialThrough(ctx, *leader, deployment, r.ID)
	}
	return conn, err
}

func dialWitnessed(ctx context.Context, r gateway.Replica) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Address)
	if err != nil || r.Witness == "" {
		return conn, err
	}
	if err := witness.Check(ctx, r.Witness, r.ID); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func onLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// dialThrough asks for an upgrade and not for CONNECT, because a standby controller or a proxy passes that on.
func dialThrough(ctx context.Context, leader wire.Peer, deployment ebb.Name, replica string) (net.Conn, error) {
	query := url.Values{"deployment": {string(deployment)}, "replica": {replica}}
	req, err := leader.Request(ctx, http.MethodGet, tunnelPath+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", tunnelProtocol)
	resp, err := leader.Client.Do(req)
	if err != nil {
		return nil, err
	}
	stream, ok := resp.Body.(io.ReadWriteCloser)
	if !ok {
		return nil, errors.Join(wire.ReadError(resp), resp.Body.Close())
	}
	return wire.Piped(context.Background(), stream), nil
}

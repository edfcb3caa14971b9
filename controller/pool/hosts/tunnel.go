package hosts

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
)

// addressSuffix follows a replica's ID in its address. Only Dial resolves it.
const addressSuffix = ".ebb.internal:80"

// Reaches implements pool.Remote.
func (f *Fleet) Reaches(address string) bool { return strings.HasSuffix(address, addressSuffix) }

// Dial implements pool.Remote. The connection goes through the host's agent, and is cut if the host is lost.
func (f *Fleet) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	id := strings.TrimSuffix(address, addressSuffix)
	_, h, l := f.locate(id)
	if l == nil {
		return nil, fmt.Errorf("replica %s is on no host that can be reached", id)
	}
	return f.doors.Dial(ctx, h.Name, id)
}

// IssuePass returns a certificate with which a gateway can dial the agents by itself.
func (f *Fleet) IssuePass(publicKey []byte) (pki.Grant, error) {
	return f.authority.IssuePass(publicKey)
}

// FollowDoors calls fn with where the agents are, now and whenever that changes until Close. fn must not call the Fleet.
func (f *Fleet) FollowDoors(fn func([]wire.Door)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.follower = fn
	f.showDoors()
}

// showDoors needs f.mu.
func (f *Fleet) showDoors() {
	if f.ctx.Err() != nil {
		return
	}
	var doors []wire.Door
	for _, h := range f.hosts {
		if h.link != nil {
			doors = append(doors, wire.Door{Host: h.Name, Address: h.link.address, PublicKey: h.PublicKey, Closing: h.link.closing})
		}
	}
	if f.doors.Set(doors); f.follower != nil {
		f.follower(doors)
	}
}

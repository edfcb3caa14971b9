// Package relay lets gateways run apart from the controller that leads.
//
// The leader's Hub looks to the reconciler like one gateway: it passes routes on to all of them, adds up what they
// count, and shares concurrency limits out. Every other gateway, a standby controller's included, has a Follower,
// which reports several times a second and long-polls for changes. Without a leader, it keeps what it last heard.
package relay

import (
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Prefix is where a Hub is served.
const Prefix = "/ebb/relay/"

const (
	reportPeriod = 250 * time.Millisecond
	// reportSpacing is the least time between reports, however urgent.
	reportSpacing = 5 * time.Millisecond
	// silence is how long either side goes unheard before the other stops counting on it.
	silence  = 2 * time.Second
	longPoll = 20 * time.Second
)

var (
	reportCall = wire.Method[report, struct{}](Prefix + "report")
	pollCall   = wire.Method[poll, update](Prefix + "poll")
)

const tunnelPath = Prefix + "tunnel"

// position is how much of the route table a gateway has applied. Revisions count only within one session, which
// lasts for as long as one leader knows the gateway.
type position struct {
	Session  string `json:"session"`
	Revision uint64 `json:"revision"`
}

// report is what a gateway has counted since its last one. That one may be lost, so the first, and any that follows a
// failure, is Whole.
type report struct {
	store.Gateway
	Sequence uint64                   `json:"sequence"`
	At       position                 `json:"at"` // read before Uses
	Whole    bool                     `json:"whole,omitempty"`
	Uses     map[ebb.Name]gateway.Use `json:"uses,omitempty"`
	Leaving  bool                     `json:"leaving,omitempty"` // it serves nothing more
}

// poll asks for what has changed since At.
type poll struct {
	Boot string   `json:"boot"`
	At   position `json:"at"`
	// PublicKey asks for a pass to the hosts' agents.
	PublicKey []byte `json:"public_key,omitempty"`
}

// update brings a gateway to At.
type update struct {
	At          position             `json:"at"`
	Whole       bool                 `json:"whole,omitempty"` // what it does not list is gone
	Endpoints   []gateway.Endpoint   `json:"endpoints,omitempty"`
	Deployments []gateway.Deployment `json:"deployments,omitempty"`
	Removed     []ebb.Name           `json:"removed,omitempty"`
	Keys        *auth.Keyring        `json:"keys,omitempty"`
	Doors       *[]wire.Door         `json:"doors,omitempty"`
	Pass        *pki.Grant           `json:"pass,omitempty"`
}

// Package wire is the protocol between a controller and its agents: JSON over HTTPS.
//
// An agent dials the controller to join and to report. The controller dials the agent to give orders, and a
// gateway does to reach a replica. Every call but Join and the download needs a certificate at both ends.
package wire

import (
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Version changes when one side could misread the other. A new field that may be ignored does not change it.
const Version = "1"

// What the controller serves.
var (
	Join      = Method[JoinRequest, Welcome]("/join")
	Heartbeat = Method[Report, Welcome]("/report")
)

// BinaryPath is where the controller serves its own program, to a caller whose bearer token is an unused join token.
const BinaryPath = "/ebb"

// What an agent serves, beside CONNECT with a replica's ID as the host. A call that changes what runs answers with
// a report, so that the controller never acts on an older one.
var (
	Launch     = Method[LaunchOrder, Launched]("/launch")
	Stop       = Method[Order, Report]("/stop")
	Release    = Method[Order, Report]("/release")
	Sample     = Method[Order, pool.Sample]("/sample")
	Logs       = Method[Order, ebb.LogTail]("/logs")
	SetLogging = Method[Order, struct{}]("/logging")
	SwitchGPU  = Method[GPUSwitch, Report]("/gpu")
)

// JoinRequest trades a join token for a certificate.
type JoinRequest struct {
	Token     string `json:"token"`
	PublicKey []byte `json:"public_key"`
}

// Welcome is the controller's answer to an agent.
type Welcome struct {
	Certificate []byte        `json:"certificate,omitempty"` // set when there is a new one
	Rented      bool          `json:"rented,omitempty"`      // set at the join
	Period      time.Duration `json:"period"`                // the longest that the agent may wait before its next report
}

// Report is all that an agent knows. It is sent whenever something changes, so a lost one costs nothing.
type Report struct {
	// Boot differs for each start of the agent, and Sequence rises within one.
	Boot     string `json:"boot"`
	Sequence uint64 `json:"sequence"`

	Version string `json:"version"`
	// Address is where to dial the agent. If it has no host, that is the one which the report came from.
	Address  string                 `json:"address"`
	Replicas map[string]pool.Status `json:"replicas"`
	Machine  local.Snapshot         `json:"machine"` // may lag a moment behind Replicas
	// Closing means that the agent is about to exit, so its tunnels should carry no further request.
	Closing bool `json:"closing,omitempty"`
}

// LaunchOrder is the one place where a spec travels with its secrets.
type LaunchOrder struct {
	pool.Spec
	Secrets ebb.SecretValues `json:"secrets,omitempty"`
}

// Launched is the answer to Launch.
type Launched struct {
	Refusal *pool.Refusal `json:"refusal,omitempty"`
	Report  Report        `json:"report"`
}

// Order names a replica, with the argument of the call that it is for.
type Order struct {
	ID      string        `json:"id"`
	Grace   time.Duration `json:"grace,omitempty"`
	Lines   int           `json:"lines,omitempty"`
	Logging bool          `json:"logging,omitempty"`
}

// GPUSwitch takes a GPU out of use, or puts it back.
type GPUSwitch struct {
	ebb.GPURequest
	InUse bool `json:"in_use"`
}

// Apply carries it out on this machine.
func (s GPUSwitch) Apply(host *local.Host) error {
	if s.InUse {
		return host.EnableGPU(s.GPU)
	}
	return host.DisableGPU(s.GPU, s.Reason)
}

// Package pool defines what the reconciler needs from a place that runs replicas.
package pool

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Pool runs replicas. Its methods are safe for concurrent use, and replicas outlive it: a new Pool finds them.
//
// A replica keeps its place (its GPUs, and its count against the pool's size) from Launch until Release.
type Pool interface {
	// Launch takes a place for a replica and sets it starting. Repeating it for the same ID does nothing.
	// It returns without waiting for a host, an image or a download: those show in the status.
	// A *Refusal says whether trying again can help. After any error the replica holds nothing.
	Launch(ctx context.Context, spec Spec) error

	// Watch yields the replica's status at once and then whenever it changes, until it has exited or ctx ends.
	// A replica that the pool does not know has exited.
	Watch(ctx context.Context, id string) iter.Seq[Status]

	// Stop sends SIGTERM, kills what is left after grace, and returns the final status once nothing of the replica
	// runs. A replica that is missing or has exited is not an error.
	Stop(ctx context.Context, id string, grace time.Duration) (Status, error)

	// Release gives up a stopped replica's place and deletes its files. A missing replica is not an error.
	Release(ctx context.Context, id string) error

	// List returns the ID of every replica that holds a place.
	List(ctx context.Context) ([]string, error)

	// Sample returns a ready replica's use of its machine since the previous Sample, or since it became ready.
	Sample(ctx context.Context, id string) (Sample, error)

	// Logs returns the last lines that a replica wrote, oldest first. A missing replica has none.
	Logs(ctx context.Context, id string, lines int) (ebb.LogTail, error)

	// SetLogging says whether the replica's output is kept from now on.
	SetLogging(ctx context.Context, id string, on bool) error
}

// Spec is a request for one replica.
type Spec struct {
	// Replica says what to run. If it replaces another, the pool releases that one and hands over its place
	// in one step, so that nobody else can take it.
	ebb.Replica
	Settings ebb.Pool  `json:"settings"`
	Spot     bool      `json:"spot,omitempty"` // the deployment asks for a spot host; one with a Deadline asks for flex-start
	Logging  bool      `json:"logging"`
	Deadline time.Time `json:"deadline,omitzero"` // the pool ends the replica then, even with no controller; zero is never
	// Secrets are the values of those that the model names. They are left out of JSON, so that no record holds them.
	Secrets ebb.SecretValues `json:"-"`
	// PrivateImage tells a pool that keeps no record of its own pulls that some model has got this image with a secret.
	PrivateImage bool `json:"private_image,omitempty"`
}

// Phase is what a replica is doing.
type Phase string

// The phases of a replica.
const (
	Starting  Phase = "starting"
	Ready     Phase = "ready"
	Unhealthy Phase = "unhealthy" // was ready, and fails its health probe now
	Exited    Phase = "exited"
)

// Status is a replica as its pool sees it.
type Status struct {
	Phase   Phase
	Address string // host:port
	Witness string // host:port of its witness; empty if Address can never lead to another replica
	Host    string // the host whose agent leads to it; empty if Address does
	Message string // why it is not ready
	// Hopeless means that it exited for a reason that would stop every other replica too, such as a bad executable.
	Hopeless bool
	// Refused means that it exited because no host could be had after all, so the next pool should be tried.
	Refused bool
	// Leaving says why its host is going away, if it is. It serves until its replacement is ready, or until LeaveBy
	// if that is set.
	Leaving string
	LeaveBy time.Time

	HostTime  time.Time // when it got a host
	ImageTime time.Time // when its image was there and the server was started
	ReadyTime time.Time // when it was first ready
	ExitTime  time.Time
}

// Sample is a replica's use of its machine over an interval.
type Sample struct {
	CPU   float64 // percent of Cores
	Cores float64 // the machine type's vCPUs, or the host's cores if those are fewer

	GPUs []string // the UUIDs of its own GPUs
	// GPUDuty is the percentage of the time that they were busy, on average. It is unknown if GPUProblem is set.
	GPUDuty    float64
	GPUProblem string
	// Exporter, if set, is where to read the use of GPUs that the pool cannot see itself.
	Exporter *Exporter
}

// Exporter is a page of dcgm-exporter, with the labels of one replica's GPUs on it.
type Exporter struct {
	URL    string
	Labels ebb.Labels
}

// Refusal is a pool's reason for not launching a replica.
type Refusal struct {
	Reason string
	// Never means that this pool cannot run the replica as things are set up. Otherwise it is only full.
	Never bool
}

func (r *Refusal) Error() string { return r.Reason }

// Full returns the refusal of a pool that may have room later.
func Full(format string, args ...any) error { return &Refusal{Reason: fmt.Sprintf(format, args...)} }

// Unfit returns the refusal of a pool that waiting will not help.
func Unfit(format string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(format, args...), Never: true}
}

// IsUnfit reports whether err came from Unfit.
func IsUnfit(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Never
}

package ebb

import (
	"strings"
	"time"
	"unicode"
)

// How long a host may be silent, and how long its join token lasts.
const (
	DefaultLostAfter = Duration(time.Minute)
	MinLostAfter     = Duration(time.Second)

	DefaultJoinTokenTTL = Duration(time.Hour)
	MaxJoinTokenTTL     = 30 * 24 * time.Hour

	maxReason = 200
	maxDrain  = 7 * 24 * time.Hour
)

// KindHost is a machine that runs `ebb agent`. Its name is unique across pools.
var KindHost = &Kind{"host", "hosts", nil, plainID}

// HostsPool is a set of the team's own machines, each running `ebb agent`.
type HostsPool struct {
	// LostAfter is how long a host may be silent before its replicas are replaced. Zero is DefaultLostAfter.
	LostAfter Duration `json:"lost_after,omitempty"`
}

func (p HostsPool) validate() (v Violations) {
	v.Check("lost_after", p.LostAfter.checkAtMost(time.Hour))
	if p.LostAfter > 0 && p.LostAfter < MinLostAfter {
		v.Add("lost_after", "must be at least %s", MinLostAfter)
	}
	return v
}

// HostState says whether a host's agent is heard from.
type HostState string

// The states of a host.
const (
	HostInvited HostState = "INVITED" // it has a join token, and has not reported yet
	HostOnline  HostState = "ONLINE"
	HostSilent  HostState = "SILENT" // it keeps its replicas, and gets no new ones
	HostLost    HostState = "LOST"   // its replicas were given up
)

// Host is a machine as its agent last described it.
type Host struct {
	Name     Name      `json:"name"`
	Pool     string    `json:"pool"`
	Rented   bool      `json:"rented,omitempty"` // its pool made it, and will delete it
	State    HostState `json:"state" enum:"INVITED,ONLINE,SILENT,LOST"`
	Draining bool      `json:"draining,omitempty"`
	Address  string    `json:"address,omitempty"` // where gateways dial its agent
	Version  string    `json:"version,omitempty"` // of its ebb command
	Replicas []string  `json:"replicas,omitempty"`
	SeenTime time.Time `json:"seen_time,omitzero"`
	HostMachine
}

// HostMachine is what a host has, and how much of it is taken.
type HostMachine struct {
	Capacity HostResources `json:"capacity,omitzero"`
	Booked   HostResources `json:"booked,omitzero"`
	GPUs     []HostGPU     `json:"gpus,omitempty"`

	Images        []string `json:"images,omitempty"`
	DockerProblem string   `json:"docker_problem,omitempty"` // why it cannot run images now
	Artifacts     []string `json:"artifacts,omitempty"`      // the URIs of those in its cache
}

// HostResources is an amount of CPU and memory.
type HostResources struct {
	VCPUs    float64 `json:"vcpus"`
	MemoryGB float64 `json:"memory_gb"`
}

// HostGPU is one GPU and its use.
type HostGPU struct {
	Index        int      `json:"index"`
	UUID         string   `json:"uuid"`
	Type         string   `json:"type,omitempty"`
	BookedMillis int      `json:"booked_millis,omitempty"` // thousandths of it
	Replicas     []string `json:"replicas,omitempty"`
	OutOfUse     string   `json:"out_of_use,omitempty"` // why
}

// GPURequest names a GPU to take out of use, or to put back.
type GPURequest struct {
	GPU    string `json:"gpu"` // by index or UUID
	Reason string `json:"reason,omitempty"`
}

// Validate checks everything but that the host has the GPU.
func (r GPURequest) Validate() (v Violations) {
	v.Check("gpu", checkGPUSelector(r.GPU))
	if len(r.Reason) > maxReason || strings.ContainsFunc(r.Reason, unicode.IsControl) {
		v.Add("reason", "must be one line of at most %d bytes", maxReason)
	}
	return v
}

// JoinRequest asks for a token with which one machine can join a pool.
type JoinRequest struct {
	Pool string   `json:"pool"`
	TTL  Duration `json:"ttl,omitempty"` // zero is DefaultJoinTokenTTL
}

// Validate checks everything but that the pool exists.
func (r JoinRequest) Validate() (v Violations) {
	v.Check("pool", KindPool.CheckID(r.Pool))
	v.Check("ttl", r.TTL.checkAtMost(MaxJoinTokenTTL))
	return v
}

// JoinToken is what `ebb agent` needs to join. It is shown once: the controller keeps only a hash.
type JoinToken struct {
	Controller string    `json:"controller"` // the URL that agents dial
	Token      string    `json:"token"`
	ExpireTime time.Time `json:"expire_time"`
}

// DrainRequest asks for a host's replicas to be moved.
type DrainRequest struct {
	// Within is when they are stopped even if they have no replacement. Zero lets them serve until they have one.
	Within Duration `json:"within,omitempty"`
}

// Validate checks the request.
func (r DrainRequest) Validate() (v Violations) {
	v.Check("within", r.Within.checkAtMost(maxDrain))
	return v
}

package ebb

import (
	"cmp"
	"time"
)

// Defaults and limits of a probe.
const (
	DefaultProbePeriod   = 10 * time.Second
	DefaultProbeTimeout  = time.Second
	DefaultProbeFailures = 3
	maxProbeTime         = 2 * time.Hour
	maxProbeThreshold    = 10_000
)

// Probe is a repeated check of a replica. Exactly one of Exec, HTTPGet, TCPSocket and GRPC is set.
type Probe struct {
	Exec      []string   `json:"exec,omitempty"`       // passes if this command exits with 0
	HTTPGet   string     `json:"http_get,omitempty"`   // passes if this path answers 200
	TCPSocket bool       `json:"tcp_socket,omitempty"` // passes if the port accepts a connection
	GRPC      *GRPCProbe `json:"grpc,omitempty"`       // passes if the gRPC health service says SERVING

	InitialDelay     Duration `json:"initial_delay,omitempty"`
	Period           Duration `json:"period,omitempty"`
	Timeout          Duration `json:"timeout,omitempty"`
	FailureThreshold int      `json:"failure_threshold,omitempty"`
	SuccessThreshold int      `json:"success_threshold,omitempty"`
}

// GRPCProbe names the service to ask about. Empty asks about the whole server.
type GRPCProbe struct {
	Service string `json:"service,omitempty"`
}

// WithDefaults returns the probe with every unset field filled in.
func (p Probe) WithDefaults() Probe {
	p.Period = Duration(p.Period.Or(DefaultProbePeriod))
	p.Timeout = Duration(p.Timeout.Or(DefaultProbeTimeout))
	p.FailureThreshold = cmp.Or(p.FailureThreshold, DefaultProbeFailures)
	p.SuccessThreshold = cmp.Or(p.SuccessThreshold, 1)
	return p
}

// Health returns the probe that decides whether a replica gets traffic.
// Vertex AI's default is a 200 within 10 s, with traffic removed at the fourth failure in a row.
func (c Container) Health(routes Routes) Probe {
	if c.HealthProbe != nil {
		return c.HealthProbe.WithDefaults()
	}
	return Probe{HTTPGet: routes.Health, Timeout: Duration(10 * time.Second), FailureThreshold: 4}.WithDefaults()
}

// Liveness returns the probe that decides whether a replica is replaced.
// A worker whose health is a command may have no port, so it gets no default.
func (c Container) Liveness() (Probe, bool) {
	switch {
	case c.LivenessProbe != nil:
		return c.LivenessProbe.WithDefaults(), true
	case c.HealthProbe != nil && len(c.HealthProbe.Exec) > 0:
		return Probe{}, false
	}
	return Probe{TCPSocket: true, Timeout: Duration(10 * time.Second), FailureThreshold: 4}.WithDefaults(), true
}

func (p *Probe) validate() (v Violations) {
	if p == nil {
		return nil
	}
	actions := 0
	for _, set := range []bool{len(p.Exec) > 0, p.HTTPGet != "", p.TCPSocket, p.GRPC != nil} {
		if set {
			actions++
		}
	}
	if actions != 1 {
		v.Add("", "needs exactly one of exec, http_get, tcp_socket and grpc")
	}
	v.Check("exec", checkArguments(p.Exec))
	v.Check("http_get", checkRoute(p.HTTPGet))
	v.Check("initial_delay", p.InitialDelay.checkAtMost(maxProbeTime))
	v.Check("period", p.Period.checkAtMost(maxProbeTime))
	if p.Period > 0 && p.Period.Std() < 10*time.Millisecond {
		v.Add("period", "must be at least 10ms, not %s", p.Period)
	}
	v.Check("timeout", p.Timeout.checkAtMost(maxProbeTime))
	v.Check("failure_threshold", checkRange(cmp.Or(p.FailureThreshold, 1), 1, maxProbeThreshold))
	v.Check("success_threshold", checkRange(cmp.Or(p.SuccessThreshold, 1), 1, maxProbeThreshold))
	return v
}

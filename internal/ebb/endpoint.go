package ebb

import (
	"cmp"
	"time"
)

// The limits of a shared endpoint, and the defaults and bounds of a dedicated one.
const (
	SharedMaxBytes          = 3 << 19 // 1.5 MiB
	SharedTimeout           = time.Minute
	SharedRequestsPerMinute = 30_000
	DedicatedMaxBytes       = 10 << 20
	DedicatedTimeout        = 10 * time.Minute
	MaxRequestBytes         = 256 << 20
	MaxInferenceTimeout     = time.Hour
)

// Endpoint is a stable URL that divides requests among its deployed models.
type Endpoint struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Metadata
	// Shared gives the endpoint the limits of Vertex AI's shared public endpoints.
	Shared           bool     `json:"shared,omitempty"`
	InferenceTimeout Duration `json:"inference_timeout,omitempty"`
	MaxRequestBytes  int      `json:"max_request_bytes,omitempty"`

	Traffic TrafficSplit `json:"traffic_split,omitzero" readOnly:"true"`
	Times
}

// Limits are what the gateway enforces on one endpoint.
type Limits struct {
	RequestBytes      int
	ReplyBytes        int // zero means no limit
	RequestsPerMinute int // zero means no limit
	Timeout           time.Duration
	Streaming         bool
}

// Limits returns the endpoint's limits with their defaults filled in.
func (e Endpoint) Limits() Limits {
	if e.Shared {
		return Limits{
			RequestBytes: SharedMaxBytes, ReplyBytes: SharedMaxBytes,
			RequestsPerMinute: SharedRequestsPerMinute, Timeout: SharedTimeout,
		}
	}
	return Limits{
		RequestBytes: cmp.Or(e.MaxRequestBytes, DedicatedMaxBytes),
		Timeout:      e.InferenceTimeout.Or(DedicatedTimeout),
		Streaming:    true,
	}
}

// Validate checks everything but the name.
func (e Endpoint) Validate() Violations {
	v := e.validate()
	v.Check("inference_timeout", e.InferenceTimeout.checkAtMost(MaxInferenceTimeout))
	v.Check("max_request_bytes", checkRange(cmp.Or(e.MaxRequestBytes, 1), 1, MaxRequestBytes))
	const fixed = "can be set only on a dedicated endpoint"
	if e.Shared && e.InferenceTimeout != 0 {
		v.Add("inference_timeout", fixed)
	}
	if e.Shared && e.MaxRequestBytes != 0 {
		v.Add("max_request_bytes", fixed)
	}
	return v
}

// Admit reports whether the endpoint, with its present split, can hold a deployment with this configuration.
func (e Endpoint) Admit(deployment Name, c Config) error {
	share := e.Traffic.Percent(deployment)
	switch {
	case e.Shared && c.Scaling.Min() == 0:
		return Errorf(FailedPrecondition,
			"endpoint %q is shared, and only a dedicated endpoint can scale to zero. "+
				"Keep it dedicated, or raise min_replica_count in an earlier apply.",
			e.Name.ID())
	case e.Shared && c.Version.Container.InvokeRoutePrefix != "":
		return Errorf(FailedPrecondition,
			"endpoint %q is shared, and only a dedicated endpoint can serve invoke routes. Make it dedicated.", e.Name.ID())
	case c.Scaling.Min() == 0 && share != 0 && share != 100:
		return Errorf(FailedPrecondition,
			"deployed model %s scales to zero, so it must have 0%% or 100%% of the traffic of endpoint %q, not %d%%. "+
				"Change the split, or raise min_replica_count, in an earlier apply.", deployment.ID(), e.Name.ID(), share)
	}
	return nil
}

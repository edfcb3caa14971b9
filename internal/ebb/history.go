package ebb

import "time"

// History is a deployment's recent past. The leading controller keeps it in memory, so a restart empties it.
type History struct {
	Step   Duration `json:"step"`   // from one point to the next
	Points []Point  `json:"points"` // oldest first
}

// Point is a deployment over one step of time. Its counts are the highest that a tick saw.
type Point struct {
	Time   time.Time `json:"time"` // when the step ended
	Ready  int       `json:"ready"`
	Target int       `json:"target"`
	Load
	Signals []Signal `json:"signals,omitempty"` // those that could be read
}

// Load is a deployment's requests over a stretch of time, at all gateways.
type Load struct {
	// Per second: those that arrived, those that ended with a status of 500 or above, and those that ended with 429.
	Requests float64 `json:"request_rate,omitempty"`
	Errors   float64 `json:"error_rate,omitempty"`
	Refusals float64 `json:"refusal_rate,omitempty"`

	// Of the requests that reached a replica and have ended. All are zero if there were none.
	Latency Percentiles `json:"latency_seconds,omitzero"`  // from arrival to the end of the reply
	Wait    Percentiles `json:"wait_seconds,omitzero"`     // the part of that spent in the queue
	Service float64     `json:"service_seconds,omitempty"` // the mean time on a replica

	Open    int  `json:"open,omitempty"`    // in flight or queued
	Queued  int  `json:"queued,omitempty"`  // waiting for a replica or a slot
	Unknown bool `json:"unknown,omitempty"` // a gateway's report is missing, so the figures may be too low
}

// Percentiles are in seconds. They are read from buckets, and are within a quarter of the true value.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
}

// Signal is a metric's value beside its target.
type Signal struct {
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`
	// Target is for each replica. It is zero for a metric that is only shown, and not scaled on.
	Target  float64 `json:"target,omitempty"`
	Percent bool    `json:"percent,omitempty"`
	Total   bool    `json:"total,omitempty"` // Value is for the whole deployment, and not the mean over its replicas
}

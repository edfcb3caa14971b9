package ebb

import "time"

// Decision explains a change of a deployment's target, or what keeps it from reaching that target.
type Decision struct {
	Time   time.Time `json:"time"`
	From   int       `json:"from"`
	To     int       `json:"to"`
	Reason string    `json:"reason"` // one sentence, with the arithmetic
	Inputs []Input   `json:"inputs,omitempty"`
	Limit  Limit     `json:"limit,omitempty" enum:"minimum,maximum,schedule,window,quota,capacity"`
	Notes  []string  `json:"notes,omitempty"`
}

// Input is what one metric said.
type Input struct {
	Metric string  `json:"metric"`
	Target float64 `json:"target"`
	// Value is the mean over the replicas that reported, or the total for request count and backlog.
	Value    float64 `json:"value"`
	Reported int     `json:"reported,omitempty"` // how many replicas
	Wants    int     `json:"wants"`              // the replica count that it asks for; zero if nothing was measured
	Unknown  bool    `json:"unknown,omitempty"`  // part or all of it was missing or stale
}

// Limit is what held a deployment away from the count that its signals asked for.
type Limit string

// The limits of a decision.
const (
	LimitMinimum  Limit = "minimum"
	LimitMaximum  Limit = "maximum"
	LimitSchedule Limit = "schedule"
	LimitWindow   Limit = "window"
	LimitQuota    Limit = "quota"
	LimitCapacity Limit = "capacity"
)

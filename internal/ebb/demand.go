package ebb

import (
	"cmp"
	"time"
)

// Defaults and limits of the demand policy.
const (
	DefaultMaxWait    = time.Second
	LongestMaxWait    = time.Hour
	DefaultMissBudget = 0.01
	MinMissBudget     = 0.000001
	MaxMissBudget     = 0.9
)

// Demand scales a deployment on the work that is offered at the gateway.
type Demand struct {
	Concurrency int      `json:"concurrency"`           // requests that one replica serves at once
	MaxWait     Duration `json:"max_wait,omitempty"`    // a longer wait for a slot is a miss; zero means DefaultMaxWait
	MissBudget  float64  `json:"miss_budget,omitempty"` // the share of requests that may miss; zero means DefaultMissBudget
}

// WithDefaults returns the settings with their defaults filled in.
func (d Demand) WithDefaults() Demand {
	d.MaxWait, d.MissBudget = Duration(d.MaxWait.Or(DefaultMaxWait)), cmp.Or(d.MissBudget, DefaultMissBudget)
	return d
}

func (d Demand) validate() (v Violations) {
	v.Check("concurrency", checkRange(d.Concurrency, 1, MaxConcurrency))
	v.Check("max_wait", d.MaxWait.checkAtMost(LongestMaxWait))
	if b := d.WithDefaults().MissBudget; !(b >= MinMissBudget && b <= MaxMissBudget) {
		v.Add("miss_budget", "must be a share from %f to %v, such as 0.01 for 1%%, not %v", MinMissBudget, MaxMissBudget, b)
	}
	return v
}

// MaxWait returns the longest wait for a slot that does not count as a miss, under either policy.
func (s Scaling) MaxWait() time.Duration {
	if s.Demand == nil {
		return DefaultMaxWait
	}
	return s.Demand.MaxWait.Or(DefaultMaxWait)
}

// Slots returns how many requests the gateway sends a replica at once. Zero means no limit.
func (s Settings) Slots() int {
	if s.MaxConcurrency == 0 && s.Scaling.Demand != nil {
		return s.Scaling.Demand.Concurrency
	}
	return s.MaxConcurrency
}

// ScalingWithinSlots returns the scaling settings, with the demand policy counting on no more slots than the gateway will fill.
func (s Settings) ScalingWithinSlots() Scaling {
	if d := s.Scaling.Demand; d != nil && s.Slots() < d.Concurrency {
		s.Scaling.Demand = &Demand{s.Slots(), d.MaxWait, d.MissBudget}
	}
	return s.Scaling
}

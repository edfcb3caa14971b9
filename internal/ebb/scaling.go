package ebb

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"
)

// Defaults and limits of scaling.
const (
	MaxReplicas       = 1000
	MaxMetrics        = 16
	DefaultIdlePeriod = time.Hour
	MinIdlePeriod     = 5 * time.Minute // unless the controller lowers it
	MaxIdlePeriod     = 8 * time.Hour
	MaxHoldTimeout    = time.Hour
	// MaxTimeAtZero is how long a deployment may sleep before it is undeployed.
	MaxTimeAtZero = 30 * 24 * time.Hour
)

// AutoscalingSpec is a named, reusable set of scaling settings.
type AutoscalingSpec struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Scaling
	// Revision names these exact values. A deployment refers to it and keeps a copy of them.
	Revision Name `json:"revision,omitempty" readOnly:"true"`
	Times
}

// Scaling says how many replicas a deployment runs.
type Scaling struct {
	// MinReplicaCount is a pointer because 0 turns on scale to zero, which must never happen by omission.
	MinReplicaCount      *int         `json:"min_replica_count,omitempty"`      // nil means 1
	MaxReplicaCount      int          `json:"max_replica_count,omitempty"`      // zero means the minimum, and at least 1
	RequiredReplicaCount int          `json:"required_replica_count,omitempty"` // zero means the minimum
	InitialReplicaCount  int          `json:"initial_replica_count,omitempty"`  // what a wake starts; zero means 1
	Metrics              []Metric     `json:"metrics,omitempty"`                // none means CPU and GPU at 60%
	Demand               *Demand      `json:"demand,omitempty"`                 // in place of metrics
	Schedules            []Schedule   `json:"schedules,omitempty"`              // the highest minimum in force applies
	ScaleToZero          *ScaleToZero `json:"scale_to_zero,omitempty"`
}

// ScaleToZero tunes a deployment whose minimum is 0.
type ScaleToZero struct {
	MinScaleupPeriod    Duration `json:"min_scaleup_period,omitempty"`    // how long it stays up after a deploy or wake
	IdleScaledownPeriod Duration `json:"idle_scaledown_period,omitempty"` // how long without traffic before zero
	HoldTimeout         Duration `json:"hold_timeout,omitempty"`          // zero refuses requests while none is ready
	DisableAutoUndeploy bool     `json:"disable_auto_undeploy,omitempty"` // sleep past MaxTimeAtZero
}

// Min returns the fewest replicas.
func (s Scaling) Min() int {
	if s.MinReplicaCount == nil {
		return 1
	}
	return *s.MinReplicaCount
}

// Max returns the most replicas.
func (s Scaling) Max() int { return cmp.Or(s.MaxReplicaCount, max(s.Min(), 1)) }

// Required returns how many replicas must be ready for a change to succeed.
func (s Scaling) Required() int { return cmp.Or(s.RequiredReplicaCount, s.Min()) }

// Initial returns how many replicas a wake starts.
func (s Scaling) Initial() int { return cmp.Or(s.InitialReplicaCount, 1) }

// Zero returns the scale-to-zero settings with their defaults filled in.
// The demand policy chooses the periods that are not set, so under it they stay zero.
func (s Scaling) Zero() ScaleToZero {
	var z ScaleToZero
	if s.ScaleToZero != nil {
		z = *s.ScaleToZero
	}
	z.MinScaleupPeriod = cmp.Or(z.MinScaleupPeriod, s.defaultPeriod())
	z.IdleScaledownPeriod = cmp.Or(z.IdleScaledownPeriod, s.defaultPeriod())
	return z
}

func (s Scaling) defaultPeriod() Duration {
	if s.Demand != nil {
		return 0
	}
	return Duration(DefaultIdlePeriod)
}

// MetricsOn returns the metrics that scale a deployment on this machine. Given ones replace the defaults.
func (s Scaling) MetricsOn(m Machine) []Metric {
	metrics := slices.Clone(s.Metrics)
	if len(metrics) == 0 && s.Demand == nil {
		metrics = []Metric{{Name: MetricCPU}}
		if m.HasGPU() {
			metrics = append(metrics, Metric{Name: MetricGPUDuty})
		}
	}
	for i := range metrics {
		metrics[i] = metrics[i].WithDefaults()
	}
	return metrics
}

// Validate checks the rules that hold on every controller.
func (s Scaling) Validate() (v Violations) {
	const minimum, maximum = "min_replica_count", "max_replica_count"
	v.Check(minimum, checkRange(s.Min(), 0, MaxReplicas))
	v.Check(maximum, checkRange(cmp.Or(s.MaxReplicaCount, 1), 1, MaxReplicas))
	if len(v) > 0 {
		return v
	}
	if s.Max() < s.Min() {
		v.addGiven(maximum, minimum, "must be at least min_replica_count (%d), not %d", s.Min(), s.Max())
	}
	if n := s.RequiredReplicaCount; n < 0 || n > s.Min() {
		v.addGiven("required_replica_count", minimum, "must be from 1 to min_replica_count (%d), not %d", s.Min(), n)
	}
	if n := s.InitialReplicaCount; n != 0 && s.Min() > 0 {
		v.addGiven("initial_replica_count", minimum, "applies only when min_replica_count is 0")
	} else if n < 0 || n > s.Max() {
		v.addGiven("initial_replica_count", maximum, "must be from 1 to max_replica_count (%d), not %d", s.Max(), n)
	}

	if s.Demand != nil {
		v.Nest("demand", s.Demand.validate())
		if len(s.Metrics) > 0 {
			v.addGiven("demand", "metrics", "cannot be set with metrics, whose place it takes")
		}
	}
	v = append(v, s.validateSchedules()...)

	if v.tooMany("metrics", len(s.Metrics), MaxMetrics) {
		return v
	}
	seen := map[string]bool{}
	for i, m := range s.Metrics {
		v.Nest(indexed("metrics", i), m.validate())
		keyword := m.Kind().Keyword
		if seen[keyword] {
			v.Add(indexed("metrics", i)+".name", "%s is listed twice", keyword)
		}
		seen[keyword] = true
	}

	z := s.Zero()
	v.Check("scale_to_zero.min_scaleup_period", z.MinScaleupPeriod.checkAtMost(MaxIdlePeriod))
	v.Check("scale_to_zero.idle_scaledown_period", z.IdleScaledownPeriod.checkAtMost(MaxIdlePeriod))
	v.Check("scale_to_zero.hold_timeout", z.HoldTimeout.checkAtMost(MaxHoldTimeout))
	return v
}

// ValidateFloor checks the scale-to-zero periods against the shortest that a controller allows.
func (s Scaling) ValidateFloor(floor time.Duration) (v Violations) {
	check := func(field string, d Duration) {
		if d > 0 && d.Std() < floor {
			v.Add("scale_to_zero."+field, "must be at least %s, not %s; the controller's --min-idle-period sets this floor",
				Duration(floor), d)
		}
	}
	z := s.Zero()
	check("min_scaleup_period", z.MinScaleupPeriod)
	check("idle_scaledown_period", z.IdleScaledownPeriod)
	return v
}

// Hash identifies the settings by meaning: spelling, order and written-out defaults do not change it.
// Only values that differ from their default go in, so that a release that adds a setting changes no hash.
func (s Scaling) Hash() string {
	z := s.Zero()
	z.MinScaleupPeriod = unless(z.MinScaleupPeriod, s.defaultPeriod())
	z.IdleScaledownPeriod = unless(z.IdleScaledownPeriod, s.defaultPeriod())
	c := Scaling{
		MaxReplicaCount:      unless(s.Max(), max(s.Min(), 1)),
		RequiredReplicaCount: unless(s.Required(), s.Min()),
		InitialReplicaCount:  unless(s.Initial(), 1),
		Schedules:            canonicalSchedules(s.Schedules),
	}
	if d := s.Demand; d != nil {
		c.Demand = &Demand{d.Concurrency, unless(d.MaxWait, Duration(DefaultMaxWait)), unless(d.MissBudget, DefaultMissBudget)}
	}
	if s.Min() != 1 {
		c.MinReplicaCount = s.MinReplicaCount
	}
	if z != (ScaleToZero{}) {
		c.ScaleToZero = &z
	}
	for _, m := range s.Metrics {
		m = m.WithDefaults()
		m.Target = unless(m.Target, m.Kind().DefaultTarget)
		c.Metrics = append(c.Metrics, m)
	}
	slices.SortFunc(c.Metrics, func(a, b Metric) int { return cmp.Compare(a.Name, b.Name) })

	data, _ := json.Marshal(c) // strings and finite numbers always encode
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:6])
}

// unless returns v, or the zero value if v is the default.
func unless[T comparable](v, byDefault T) (zero T) {
	if v == byDefault {
		return zero
	}
	return v
}

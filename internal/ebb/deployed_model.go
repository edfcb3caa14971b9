package ebb

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Defaults and limits of a deployed model.
const (
	DefaultDeadline = 30 * time.Minute
	MaxDeadline     = 24 * time.Hour
	MaxFlexRuntime  = 7 * 24 * time.Hour
	MaxConcurrency  = 100_000
	MaxPools        = 16
)

// DeployedModel is a model version running behind an endpoint, as the API shows it.
type DeployedModel struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Settings
	Resources

	State      State     `json:"state,omitempty" readOnly:"true" enum:"DEPLOYING,DEPLOYED,UNDEPLOYING,EXPIRED"`
	Status     Status    `json:"status,omitzero" readOnly:"true"`
	ExpireTime time.Time `json:"expire_time,omitzero" readOnly:"true"`
	Times
}

// Settings are the fields that change in place.
type Settings struct {
	DisplayName string `json:"display_name,omitempty"` // empty means the model's
	Model       Name   `json:"model,omitempty"`        // a version
	// AutoscalingSpec is the revision that Scaling was copied from. Settings given directly have a synthetic one.
	AutoscalingSpec         Name     `json:"autoscaling_spec,omitempty"`
	Scaling                 Scaling  `json:"scaling,omitzero"`
	Pools                   []string `json:"pools,omitempty"`                         // in order of preference; none means DefaultPools
	DefaultPools            []string `json:"default_pools,omitempty" readOnly:"true"` // the project's, as they were; none means the built-in pool
	MaxConcurrency          int      `json:"max_concurrency,omitempty"`               // requests at once on one replica; zero means no limit
	DisableContainerLogging bool     `json:"disable_container_logging,omitempty"`
}

// Resources are the fields that only a new deployment can change.
type Resources struct {
	MachineSpec *MachineSpec `json:"machine_spec,omitempty"`
	// Automatic leaves the machine and the metrics to Ebb: only a minimum and a maximum can be set.
	Automatic bool       `json:"automatic_resources,omitempty"`
	Spot      bool       `json:"spot,omitempty"`
	FlexStart *FlexStart `json:"flex_start,omitempty"`
}

// FlexStart gives a deployment a fixed end.
type FlexStart struct {
	MaxRuntimeDuration Duration `json:"max_runtime_duration"` // counted from submission
}

// State is where a deployment is in its life.
type State string

// The states of a deployment. Deployed includes partial, unhealthy, changing and at zero.
const (
	Deploying   State = "DEPLOYING"
	Deployed    State = "DEPLOYED"
	Undeploying State = "UNDEPLOYING"
	Expired     State = "EXPIRED"
)

// Status is what the reconciler last saw.
type Status struct {
	AvailableReplicaCount int `json:"available_replica_count"`
	TargetReplicaCount    int `json:"target_replica_count"`
	// Message says why the deployment is short of its minimum, blocked from its target, or expired.
	Message string `json:"message,omitempty"`
	// Notes report signals that are absent, stale or pinned, a machine that the server cannot fill,
	// and a replica that its pool cannot stop.
	Notes       []string   `json:"notes,omitempty"`
	LastStart   StartTimes `json:"last_start,omitzero"`
	LastFailure *Failure   `json:"last_failure,omitempty"`
	WakeTime    time.Time  `json:"wake_time,omitzero"`  // of the deploy or the latest wake
	ZeroSince   time.Time  `json:"zero_since,omitzero"` // zero unless scaled to zero
}

// Failure is a replica's unplanned end. It keeps the last log lines, which are deleted with the replica.
type Failure struct {
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	Log     []string  `json:"log,omitempty"`
}

// StartTimes are the three waits of a new replica.
type StartTimes struct {
	Host  Duration `json:"host"`
	Image Duration `json:"image"`
	Load  Duration `json:"load"`
}

// Total returns the time from asking for a replica to its being ready.
func (s StartTimes) Total() time.Duration { return (s.Host + s.Image + s.Load).Std() }

// Ended reports whether the deployment should have no replicas from now on.
func (d DeployedModel) Ended() bool { return d.State == Undeploying || d.State == Expired }

// Machine returns what each replica runs on.
func (r Resources) Machine() Machine { return cmp.Or(r.MachineSpec, &MachineSpec{}).Machine() }

// Preemptible reports whether the replicas draw on preemptible quota.
func (r Resources) Preemptible() bool { return r.Spot || r.FlexStart != nil }

// PoolNames returns the pools to try, in order.
func (s Settings) PoolNames() []string {
	switch {
	case len(s.Pools) > 0:
		return s.Pools
	case len(s.DefaultPools) > 0:
		return s.DefaultPools
	}
	return []string{BuiltInPool}
}

// SyntheticRevision stands in for a revision when settings did not come from a spec, so that Terraform sees them
// as a difference. The default settings need none.
func SyntheticRevision(s Scaling) Name {
	if s.Hash() == (Scaling{}).Hash() {
		return ""
	}
	return inlineSpec.At(s.Hash())
}

const inlineSpec Name = "inline"

func (s Settings) namesSpec() bool {
	return s.AutoscalingSpec != "" && s.AutoscalingSpec.Base() != inlineSpec
}

// Validate checks the rules that need no other resource.
func (d DeployedModel) Validate() Violations {
	v := append(d.Settings.validate(), d.Resources.validate()...)
	if d.Automatic {
		switch s := d.Scaling; {
		case d.namesSpec():
			v.Add("autoscaling_spec", "cannot be set with automatic_resources, which have only a minimum and a maximum")
		case len(s.Metrics) > 0 || s.RequiredReplicaCount != 0 || s.InitialReplicaCount != 0 || s.ScaleToZero != nil ||
			s.Demand != nil || len(s.Schedules) > 0:
			v.Add("scaling", "automatic resources have only a minimum and a maximum")
		case s.Min() == 0:
			v.Add("scaling.min_replica_count", "must be at least 1: automatic resources do not scale to zero")
		}
	}
	for _, m := range d.Scaling.Metrics {
		if kind := m.Kind(); kind.NeedsGPU && d.Machine().GPUs == 0 {
			v.Add("machine_spec", "has no accelerator, so it cannot scale on %s", kind.Keyword)
		} else if kind.NeedsGPU && d.Machine().HasTPU() {
			v.Add("machine_spec", "has TPUs, whose use is not measured, so it cannot scale on %s", kind.Keyword)
		}
	}
	return v
}

func (s Settings) validate() (v Violations) {
	v.Check("display_name", checkLength(s.DisplayName, MaxDisplayName))
	v.Check("model", checkVersioned(KindModel, s.Model, "version_name"))
	if s.namesSpec() {
		v.Check("autoscaling_spec", checkVersioned(KindSpec, s.AutoscalingSpec, "revision"))
	}
	v.Nest("scaling", s.Scaling.Validate())
	v.Check("max_concurrency", checkRange(cmp.Or(s.MaxConcurrency, 1), 1, MaxConcurrency))
	return append(v, validatePools("pools", s.Pools)...)
}

func validatePools(field string, pools []string) (v Violations) {
	if v.tooMany(field, len(pools), MaxPools) {
		return v
	}
	for i, pool := range pools {
		v.Check(indexed(field, i), KindPool.CheckID(pool))
		if slices.Index(pools, pool) < i {
			v.Add(indexed(field, i), "%q is listed twice", pool)
		}
	}
	return v
}

func checkVersioned(kind *Kind, name Name, attribute string) error {
	if kind.Check(name.Base()) != nil || name.Version() == "" {
		return fmt.Errorf("%.200q does not have the form %s@…; use the %s's .%s", name, kind.Pattern(), kind.Noun, attribute)
	}
	return nil
}

func (r Resources) validate() (v Violations) {
	if r.MachineSpec != nil {
		_, broken := r.MachineSpec.Resolve()
		v.Nest("machine_spec", broken)
	}
	if r.Automatic && (r.MachineSpec != nil || r.Preemptible()) {
		v.Add("automatic_resources", "cannot be set with machine_spec, spot or flex_start")
	}
	if f := r.FlexStart; f != nil {
		if f.MaxRuntimeDuration == 0 {
			v.Add("flex_start.max_runtime_duration", "is required, and must be above 0")
		}
		v.Check("flex_start.max_runtime_duration", f.MaxRuntimeDuration.checkAtMost(MaxFlexRuntime))
		if r.Spot {
			v.Add("spot", "cannot be set with flex_start")
		}
	}
	return v
}

// CheckDeadline checks how long a deploy or change is given. Zero means DefaultDeadline.
func CheckDeadline(d Duration) error { return d.checkAtMost(MaxDeadline) }

var chosenID = newPattern(`^[1-9][0-9]{0,9}$`)

// CheckChosenID checks the ID that a caller chose for a deployment. Those that Ebb picks are longer.
func CheckChosenID(id string) error {
	if !chosenID.MatchString(id) {
		return fmt.Errorf("%.40q is not a number of up to 10 digits, with no leading zero", id)
	}
	return nil
}

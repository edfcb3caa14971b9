package ebb

import (
	"cmp"
	"time"
)

// Deployment is the controller's record of a deployed model: what is in force, and what is under way.
type Deployment struct {
	DeployedModel
	Version ModelVersion `json:"version"` // a copy, so that deleting the model is safe
	// StartTimeout is how long any one replica may take to become ready.
	StartTimeout Duration `json:"start_timeout"`
	// Change is the deploy or update that is running. Its settings come into force only when it succeeds.
	Change *Change `json:"change,omitempty"`
	// Outcomes are operations whose result is decided, and is told once the replicas agree with it.
	Outcomes []Outcome `json:"outcomes,omitempty"`
}

// Config is everything that a change can replace.
type Config struct {
	Settings
	Version ModelVersion `json:"version"`
}

// Change is a running attempt to reach a Config.
type Change struct {
	Config
	Operation Name      `json:"operation"`
	Deadline  time.Time `json:"deadline"`
	// Renewable means that each replica that is replaced starts the default deadline afresh.
	Renewable bool `json:"renewable,omitempty"`
	// Traffic replaces the endpoint's shares when a deploy succeeds. None leaves them alone.
	Traffic []Share `json:"traffic,omitempty"`
}

// Outcome is the result of an operation.
type Outcome struct {
	Operation Name   `json:"operation"`
	Error     *Error `json:"error,omitempty"` // nil means success
}

// InForce returns the configuration that the deployment keeps if the running change fails.
func (d Deployment) InForce() Config { return Config{d.Settings, d.Version} }

// Wanted returns the configuration that the reconciler works toward.
func (d Deployment) Wanted() Config {
	if d.Change != nil {
		return d.Change.Config
	}
	return d.InForce()
}

// Title returns the name that people know the deployment by.
func (d Deployment) Title() string { return cmp.Or(d.DisplayName, d.Version.DisplayName) }

// Proving reports whether the running change must show that a model version can start.
func (d Deployment) Proving() bool {
	return d.Change != nil && (d.State == Deploying || d.Change.Model != d.Model)
}

// Needed returns how many replicas must be ready for the running change to succeed.
// Proving takes one even with a minimum of 0, so that a broken model never deploys.
func (d Deployment) Needed() int {
	if d.Proving() {
		return max(d.Wanted().Scaling.Required(), 1)
	}
	return d.Wanted().Scaling.Required()
}

// DrainTime returns when a flex-start deployment stops taking requests, so that draining ends by ExpireTime.
// It is zero for any other deployment.
func (d Deployment) DrainTime() time.Time {
	if d.FlexStart == nil {
		return time.Time{}
	}
	return d.ExpireTime.Add(-min(30*time.Second, d.FlexStart.MaxRuntimeDuration.Std()/10))
}

// Succeed puts the running change into force.
func (d *Deployment) Succeed(now time.Time) {
	d.Settings, d.Version = d.Change.Settings, d.Change.Version
	d.State, d.UpdateTime = Deployed, now
	d.Outcomes = append(d.Outcomes, Outcome{Operation: d.Change.Operation})
	d.Change = nil
}

// Fail abandons the running change, if there is one. A first deploy has nothing to fall back on, so it is undone.
func (d *Deployment) Fail(cause *Error) {
	if d.Change == nil {
		return
	}
	d.Outcomes = append(d.Outcomes, Outcome{d.Change.Operation, cause})
	d.Change = nil
	if d.State == Deploying {
		d.State = Undeploying
	}
}

// Undeploy cancels any running change and marks the deployment for removal.
func (d *Deployment) Undeploy(operation Name) {
	d.Fail(Errorf(Cancelled, "deployment %q was undeployed before this operation finished", d.Title()))
	d.State = Undeploying
	d.Outcomes = append(d.Outcomes, Outcome{Operation: operation})
}

// Expire ends the deployment but keeps its record, so that Terraform does not create it again unasked.
func (d *Deployment) Expire(now time.Time, reason string) {
	d.Fail(Errorf(DeadlineExceeded, "deployment %q expired before this operation finished: %s", d.Title(), reason))
	if d.State == Deployed {
		d.State, d.Status.Message = Expired, "expired: "+reason
		if d.ExpireTime.IsZero() {
			d.ExpireTime = now
		}
	}
}

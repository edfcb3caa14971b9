package ebb

import "time"

// Overview is what runs now, in every project that the caller may see.
type Overview struct {
	Time      time.Time         `json:"time"`
	Endpoints []EndpointSummary `json:"endpoints"` // by name
	Pools     []PoolSummary     `json:"pools"`
	Quotas    []QuotaUse        `json:"quotas"`
}

// EndpointSummary is an endpoint with its deployments.
type EndpointSummary struct {
	Name        Name                `json:"name"`
	DisplayName string              `json:"display_name,omitempty"`
	Deployments []DeploymentSummary `json:"deployments"`
}

// DeploymentSummary is a deployment at a glance.
type DeploymentSummary struct {
	Name    Name   `json:"name"`
	Title   string `json:"title"`
	Model   Name   `json:"model"`
	Health  Health `json:"health" enum:"serving,scaling,updating,starting,asleep,degraded,down,stopping,expired"`
	Message string `json:"message,omitempty"` // Status.Message
	Percent int    `json:"traffic_percent"`

	Ready  int `json:"ready"`
	Target int `json:"target"`
	Min    int `json:"min"`
	Max    int `json:"max"`

	Load       Load      `json:"load,omitzero"`         // over the last four ticks; Open and Queued are as of now
	Trend      []float64 `json:"trend,omitempty"`       // the request rate at the latest ticks, oldest first; none if all are zero
	HourlyCost float64   `json:"hourly_cost,omitempty"` // of the replicas that are billed now
	ExpireTime time.Time `json:"expire_time,omitzero"`
}

// Health is a deployment's state and status in one word.
type Health string

// The kinds of health.
const (
	HealthServing  Health = "serving"
	HealthScaling  Health = "scaling"  // it serves, and more replicas are on their way
	HealthUpdating Health = "updating" // it serves, and a change is running
	HealthStarting Health = "starting" // a deploy or a wake
	HealthAsleep   Health = "asleep"
	HealthDegraded Health = "degraded" // it serves, but is short of its minimum or kept from its target
	HealthDown     Health = "down"     // it should serve, and no replica is ready
	HealthStopping Health = "stopping"
	HealthExpired  Health = "expired"
)

// Health sums the deployment up.
func (d Deployment) Health() Health {
	ready, troubled := d.Status.AvailableReplicaCount, d.Status.Message != ""
	switch {
	case d.State == Expired:
		return HealthExpired
	case d.State == Undeploying:
		return HealthStopping
	case d.State == Deploying:
		return HealthStarting
	case troubled && ready == 0:
		return HealthDown
	case troubled:
		return HealthDegraded
	case d.Change != nil:
		return HealthUpdating
	case d.Status.TargetReplicaCount == 0:
		return HealthAsleep
	case ready == 0:
		return HealthStarting
	case ready < d.Status.TargetReplicaCount:
		return HealthScaling
	}
	return HealthServing
}

// Summary returns what the record itself says. The caller adds the traffic and the cost.
func (d Deployment) Summary() DeploymentSummary {
	return DeploymentSummary{
		Name: d.Name, Title: d.Title(), Model: d.Model, Health: d.Health(), Message: d.Status.Message, ExpireTime: d.ExpireTime,
		Ready: d.Status.AvailableReplicaCount, Target: d.Status.TargetReplicaCount, Min: d.Scaling.Min(), Max: d.Scaling.Max(),
	}
}

// PoolSummary is a pool and what the caller's projects hold in it, batch jobs included.
type PoolSummary struct {
	Name        Name     `json:"name"`
	Kind        PoolKind `json:"kind" enum:"local,hosts,compute_engine,kubernetes"`
	Replicas    int      `json:"replicas"`
	MaxReplicas int      `json:"max_replicas,omitempty"` // zero means no limit
	VCPUs       float64  `json:"vcpus"`
	GPUs        float64  `json:"gpus"`
	Priced      bool     `json:"priced,omitempty"` // it has hourly prices
	HourlyCost  float64  `json:"hourly_cost,omitempty"`
}

// QuotaUse is one limit of a project's quota, and how much of it is held.
type QuotaUse struct {
	Project  string  `json:"project"`
	Resource string  `json:"resource"` // "vCPUs" or an accelerator type, with "preemptible" in front where it applies
	Used     float64 `json:"used"`
	Limit    float64 `json:"limit"`
}

// LiveDeployment is one deployment as the reconciler sees it now.
type LiveDeployment struct {
	DeploymentSummary
	Time    time.Time `json:"time"`
	Machine Machine   `json:"machine"`
	// Decision is why the target is what it is now. The stored decisions are only those that changed something.
	Decision Decision `json:"decision,omitzero"`
	// Diagnosis says in sentences where requests spend their time, and what would help.
	Diagnosis []string      `json:"diagnosis"`
	Signals   []Signal      `json:"signals,omitempty"`
	Replicas  []LiveReplica `json:"replicas"` // oldest first
	// SleepTime is when it goes to zero, and UndeployTime when it ends for having slept, if no request comes first.
	SleepTime    time.Time `json:"sleep_time,omitzero"`
	UndeployTime time.Time `json:"undeploy_time,omitzero"`
}

// LiveReplica is one replica as its pool sees it.
type LiveReplica struct {
	ID    string `json:"id"`
	Pool  string `json:"pool"`
	Model Name   `json:"model"`
	Phase Phase  `json:"phase" enum:"starting,ready,unhealthy,stopping,stopped"`
	// Awaits is which of its three waits a starting replica is in.
	Awaits     Wait       `json:"awaits,omitempty" enum:"host,image,load"`
	Message    string     `json:"message,omitempty"` // why it is not ready, or why its host is going away
	CreateTime time.Time  `json:"create_time"`
	Start      StartTimes `json:"start"` // so far, while it starts
	InFlight   int        `json:"in_flight"`
}

// Phase is what a LiveReplica is doing.
type Phase string

// The phases of a replica.
const (
	PhaseStarting  Phase = "starting"
	PhaseReady     Phase = "ready"
	PhaseUnhealthy Phase = "unhealthy"
	PhaseStopping  Phase = "stopping"
	PhaseStopped   Phase = "stopped"
)

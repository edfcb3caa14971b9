package ebb

import "time"

// Replica is the record of one model server. It is written before the server is asked for, and removed only
// after the pool has let go of it, so that nothing runs without an owner.
type Replica struct {
	ID          string  `json:"id"`
	Deployment  Name    `json:"deployment"`
	Pool        string  `json:"pool"`
	Machine     Machine `json:"machine"`
	Preemptible bool    `json:"preemptible,omitempty"`
	HourlyPrice float64 `json:"hourly_price,omitempty"` // the pool's, when the replica was asked for
	// Version is a copy, because the deployment forgets a version before its last replica has drained.
	Version ModelVersion `json:"version"`
	// Cluster is where its Pod is, if it is one. Its pool may have moved since, or been deleted.
	Cluster *Cluster `json:"cluster,omitempty"`
	// PodAddress is where its Pod serves, while that is ready. A new leader goes by it until the cluster answers.
	PodAddress string `json:"pod_address,omitempty"`
	// Replaces is the stopped replica whose quota and place in the pool this one takes over.
	Replaces string `json:"replaces,omitempty"`

	Stage      Stage     `json:"stage" enum:"ACTIVE,STOPPING,STOPPED"`
	CreateTime time.Time `json:"create_time"`
	StartTime  time.Time `json:"start_time,omitzero"` // when it got a host; billing starts here
}

// Stage is how far a replica is on its way out.
type Stage string

// The stages of a replica.
const (
	Active   Stage = "ACTIVE"
	Stopping Stage = "STOPPING" // it gets no more requests
	Stopped  Stage = "STOPPED"  // it runs nothing and costs nothing, but keeps its place
)

// Name returns the replica's full name.
func (r Replica) Name() Name { return r.Deployment + "/replicas/" + Name(r.ID) }

// ReplicaLog is the end of one replica's output.
type ReplicaLog struct {
	Replica string   `json:"replica"`
	Lines   []string `json:"lines"`
}

// Wait is one of the three waits of a new replica.
type Wait string

// The waits, in their order.
const (
	WaitHost  Wait = "host"
	WaitImage Wait = "image"
	WaitLoad  Wait = "load"
)

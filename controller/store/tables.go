package store

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The tables.
var (
	Models        = Table[ebb.Model]{"models", "model"}
	ModelVersions = Table[ebb.ModelVersion]{"model_versions", "model version"}
	// VersionCounters outlive their models, so that a version's name never comes back.
	VersionCounters = Table[int]{"version_counters", "version counter"}
	Endpoints       = Table[ebb.Endpoint]{"endpoints", "endpoint"}
	Specs           = Table[ebb.AutoscalingSpec]{"autoscaling_specs", "autoscaling spec"}
	SpecRevisions   = Table[ebb.Scaling]{"spec_revisions", "autoscaling spec revision"}
	Deployments     = Table[ebb.Deployment]{"deployments", "deployed model"}
	Replicas        = Table[ebb.Replica]{"replicas", "replica"}
	Decisions       = Table[ebb.Decision]{"decisions", "decision"}
	RecordingPages  = Table[ebb.RecordingPage]{"recording_pages", "recording"}
	Operations      = Table[ebb.Operation]{"operations", "operation"}
	Receipts        = Table[Receipt]{"receipts", "request"}
	Gateways        = Table[Gateway]{"gateways", "gateway"}
	Machines        = Table[Machine]{"machines", "machine"}
	Pools           = Table[ebb.Pool]{"pools", "pool"}
	Projects        = Table[ebb.Project]{"projects", "project"}
	Quotas          = Table[ebb.Quota]{"quotas", "quota"}
	Usage           = Table[ebb.Usage]{"usage_days", "usage"}
	BatchJobs       = Table[ebb.BatchJob]{"batch_jobs", "batch prediction job"}
	// BatchRuns and BatchSurveys are kept under a job's name, and only until it has ended.
	BatchRuns    = Table[ebb.BatchRun]{"batch_runs", "batch run"}
	BatchSurveys = Table[ebb.BatchSurvey]{"batch_surveys", "batch survey"}
)

// Receipt is the reply that a command gave, kept so that a retry gets the same one.
type Receipt struct {
	RequestID   string          `json:"request_id"`
	Fingerprint string          `json:"fingerprint"`
	Reply       json.RawMessage `json:"reply"`
	Time        time.Time       `json:"time"`
}

// Gateway is one run of a process that may hold routes, kept under its Boot.
type Gateway struct {
	Name string `json:"name"`
	// Socket tells apart lone gateways of one name. No two that run at once share both.
	Socket  string `json:"socket,omitempty"`
	Boot    string `json:"boot"` // differs for each start
	Version string `json:"version,omitempty"`
	Standby bool   `json:"standby,omitempty"` // it is a controller
}

// Machine is the data folder that holds the built-in pool's replicas.
type Machine struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	Dir  string `json:"dir"`
}

// KeptDecisions is how many of a deployment's decisions are kept.
const KeptDecisions = 500

// Pool returns a pool by its ID. The built-in one exists without a record.
func (tx *Tx) Pool(id string) (ebb.Pool, error) {
	name := ebb.KindPool.Name("", id)
	pool, err := Pools.Get(tx, name)
	if id == ebb.BuiltInPool && ebb.CodeOf(err) == ebb.NotFound {
		return ebb.Pool{Name: name}, nil
	}
	return pool, err
}

// FinishOperation records an operation's result, and wakes those who wait for it once the transaction commits.
func (tx *Tx) FinishOperation(now time.Time, outcome ebb.Outcome) error {
	tx.announces = append(tx.announces, outcome.Operation)
	_, err := Operations.Update(tx, outcome.Operation, func(op *ebb.Operation) error {
		op.Finish(now, outcome.Error)
		return nil
	})
	return err
}

// AnnounceJob stores a batch job that was submitted, cancelled or ended. Like a finished operation, that wakes those
// who wait on Store.Announced.
func (tx *Tx) AnnounceJob(job ebb.BatchJob) error {
	tx.announces = append(tx.announces, job.Name)
	return BatchJobs.Put(tx, job.Name, job)
}

// LeaveSplit passes a deployment's traffic on, as ebb.TrafficSplit.Remove decides.
// A managed split keeps an expired deployment, so that Terraform sees no difference.
func (tx *Tx) LeaveSplit(d ebb.Deployment) error {
	_, err := Endpoints.Update(tx, d.Name.Parent(), func(e *ebb.Endpoint) (err error) {
		if d.State == ebb.Expired && e.Traffic.Owner != "" {
			return nil
		}
		var siblings []ebb.Deployment
		if e.Traffic.Percent(d.Name) > 0 { // only a share needs heirs, and an endpoint may hold hundreds
			siblings, err = Deployments.List(tx, d.Name.Parent()+"/")
		}
		e.Traffic.Remove(d, siblings)
		return err
	})
	return err
}

// AddDecision appends to a deployment's decisions, and drops the oldest.
func (tx *Tx) AddDecision(deployment ebb.Name, d ebb.Decision) error {
	// Numbered, not timed, so that the order survives a clock that stands still or steps back.
	prefix := deployment + "/decisions/"
	var latest int64
	_, err := tx.one([]any{&latest}, "SELECT COALESCE(CAST(SUBSTR(MAX(name), $1) AS BIGINT), 0) FROM decisions WHERE name >= $2 AND name < $3",
		len(prefix)+1, prefix, prefix+last)
	if err != nil {
		return Decisions.wrap("number", prefix, err)
	}
	name := func(n int64) ebb.Name { return prefix + ebb.Name(fmt.Sprintf("%012d", n)) }
	if err := Decisions.Delete(tx, name(latest+1-KeptDecisions)); err != nil {
		return err
	}
	return Decisions.Put(tx, name(latest+1), d)
}

// AddUsage adds running time to the day's record, with the labels that it counts under now.
func (tx *Tx) AddUsage(u ebb.Usage) error {
	before, _, err := Usage.Find(tx, u.Name())
	if err == nil {
		u.Labels, err = tx.UsageLabels(u)
	}
	if err != nil {
		return err
	}
	return Usage.Put(tx, u.Name(), u.Plus(before))
}

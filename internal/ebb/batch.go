package ebb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Defaults and limits of a batch prediction job.
const (
	DefaultBatchSize   = 64
	MaxBatchSize       = 10_000
	MaxInputFiles      = 10_000
	MaxRowBytes        = 10 << 20 // also the most that the rows of one request add up to
	MaxRowFields       = 100_000  // cells, or members of an object that instance_config takes apart
	MaxPartialFailures = 20
)

// The formats of input, and the shapes that a row can be given.
const (
	FormatJSONL    = "jsonl"
	FormatCSV      = "csv"
	InstanceObject = "object"
	InstanceArray  = "array"
)

// BatchJob runs every row of some files through a model version, on replicas of its own.
type BatchJob struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Metadata
	BatchWork
	// MaxReplicaCount is accepted and ignored, as in Vertex AI: a job does not autoscale.
	MaxReplicaCount int `json:"max_replica_count,omitempty"`
	BatchStatus
	Times
}

// BatchWork is what a job does. It cannot change.
type BatchWork struct {
	Model           Name            `json:"model,omitempty"`            // a version
	ModelParameters json.RawMessage `json:"model_parameters,omitempty"` // sent with every request
	Input           BatchInput      `json:"input_config,omitzero"`
	Instance        InstanceConfig  `json:"instance_config,omitzero"`
	Output          BatchOutput     `json:"output_config,omitzero"`
	BatchSize       int             `json:"batch_size,omitempty"` // rows in a request; zero means DefaultBatchSize

	StartingReplicaCount int          `json:"starting_replica_count,omitempty"` // zero means 1
	MachineSpec          *MachineSpec `json:"machine_spec,omitempty"`
	Pools                []string     `json:"pools,omitempty"`
	Spot                 bool         `json:"spot,omitempty"`
	// StartTimeout is how long the job may be without a ready replica. Zero means DefaultDeadline.
	StartTimeout Duration `json:"start_timeout,omitempty"`
}

// BatchInput says where the rows are.
type BatchInput struct {
	Format string     `json:"instances_format" enum:"jsonl,csv"`
	URIs   []URI      `json:"uris"` // "*" and "?" match within one segment of a path
	CSV    CSVOptions `json:"csv,omitzero"`
}

// CSVOptions settle what a CSV file does not say about itself.
type CSVOptions struct {
	Delimiter     string   `json:"delimiter,omitempty"` // empty means a comma
	TextColumns   []string `json:"text_columns,omitempty"`
	NumberColumns []string `json:"number_columns,omitempty"`
}

// Given reports whether any option is set.
func (o CSVOptions) Given() bool {
	return o.Delimiter != "" || len(o.TextColumns)+len(o.NumberColumns) > 0
}

// InstanceConfig says how a row becomes the instance that the model gets.
type InstanceConfig struct {
	// Type left empty sends a JSON line as it is, and a CSV row as an array.
	Type           string   `json:"instance_type,omitempty" enum:"object,array"`
	KeyField       string   `json:"key_field,omitempty"` // kept from the model, and written in place of the instance
	IncludedFields []string `json:"included_fields,omitempty"`
	ExcludedFields []string `json:"excluded_fields,omitempty"`
}

// Given reports whether any field is set.
func (c InstanceConfig) Given() bool {
	return c.Type != "" || c.KeyField != "" || len(c.IncludedFields)+len(c.ExcludedFields) > 0
}

// BatchOutput says where the results go.
type BatchOutput struct {
	URIPrefix URI `json:"output_uri_prefix"` // a folder, in which the job makes one of its own
}

// BatchStatus is how far a job has come.
type BatchStatus struct {
	State JobState `json:"state,omitempty" readOnly:"true" enum:"PENDING,RUNNING,CANCELLING,SUCCEEDED,PARTIALLY_SUCCEEDED,FAILED,CANCELLED"`
	// StatusMessage says why a job that has not ended is short of replicas.
	StatusMessage         string          `json:"status_message,omitempty" readOnly:"true"`
	AvailableReplicaCount int             `json:"available_replica_count,omitempty" readOnly:"true"`
	OutputDirectory       URI             `json:"output_directory,omitempty" readOnly:"true"`
	Stats                 CompletionStats `json:"completion_stats,omitzero" readOnly:"true"`
	PartialFailures       []*Error        `json:"partial_failures,omitempty" readOnly:"true"` // of the first rows that failed
	Error                 *Error          `json:"error,omitempty" readOnly:"true"`            // only when failed or cancelled
	StartTime             time.Time       `json:"start_time,omitzero" readOnly:"true"`
	EndTime               time.Time       `json:"end_time,omitzero" readOnly:"true"`
}

// CompletionStats count rows. They add up to the whole input once that has been counted.
type CompletionStats struct {
	Successful int64 `json:"successful_count"`
	Failed     int64 `json:"failed_count"`
	Incomplete int64 `json:"incomplete_count"`
}

// JobState is where a job is in its life.
type JobState string

// The states of a job.
const (
	JobPending            JobState = "PENDING"
	JobRunning            JobState = "RUNNING"
	JobCancelling         JobState = "CANCELLING"
	JobSucceeded          JobState = "SUCCEEDED"
	JobPartiallySucceeded JobState = "PARTIALLY_SUCCEEDED"
	JobFailed             JobState = "FAILED"
	JobCancelled          JobState = "CANCELLED"
)

// Ended reports whether the job has written all that it will, and holds no replica.
func (s JobState) Ended() bool {
	return slices.Contains([]JobState{JobSucceeded, JobPartiallySucceeded, JobFailed, JobCancelled}, s)
}

// Finish ends the job. cause is why it stopped early, or nil if it went through every row.
func (s *BatchStatus) Finish(now time.Time, cause *Error) {
	s.EndTime, s.Error = now, cause
	switch {
	case cause != nil && cause.Code == Cancelled:
		s.State = JobCancelled
	case cause != nil:
		s.State = JobFailed
	case s.Stats.Failed > 0:
		s.State = JobPartiallySucceeded
	default:
		s.State = JobSucceeded
	}
}

// Replicas returns how many replicas the job runs.
func (w BatchWork) Replicas() int { return cmp.Or(w.StartingReplicaCount, 1) }

// Deployment returns what serves the job: a fixed count of replicas. Work begins when the first is ready.
func (w BatchWork) Deployment() DeployedModel {
	scaling := Scaling{MinReplicaCount: new(w.Replicas()), MaxReplicaCount: w.Replicas(), RequiredReplicaCount: 1}
	return DeployedModel{
		Settings:  Settings{Model: w.Model, Pools: w.Pools, Scaling: scaling},
		Resources: Resources{MachineSpec: w.MachineSpec, Spot: w.Spot},
	}
}

// Equal reports whether both do the same, whichever defaults they spell out.
func (w BatchWork) Equal(other BatchWork) bool {
	return w.Deployment().Machine() == other.Deployment().Machine() && bytes.Equal(w.canonical(), other.canonical())
}

// canonical spells out everything but the machine.
func (w BatchWork) canonical() []byte {
	w.MachineSpec, w.Pools = nil, w.Deployment().PoolNames()
	w.BatchSize, w.StartingReplicaCount = cmp.Or(w.BatchSize, DefaultBatchSize), w.Replicas()
	w.StartTimeout = Duration(w.StartTimeout.Or(DefaultDeadline))
	w.Input.CSV.Delimiter, w.Output.URIPrefix = cmp.Or(w.Input.CSV.Delimiter, ","), w.Output.URIPrefix.Join("")
	if !w.Instance.Given() {
		w.Instance = InstanceConfig{} // empty lists would keep it from being omitted
	}
	data, _ := json.Marshal(w) // only invalid parameters fail, and Validate refuses those
	return data
}

var unsafeInFolderName = newPattern(`[^\pL\pN._-]+`)

// Directory returns the folder for the results of a job on the named model that was submitted at t.
func (o BatchOutput) Directory(model string, t time.Time) URI {
	return o.URIPrefix.Join(fmt.Sprintf("prediction-%.50s-%s", unsafeInFolderName().ReplaceAllString(model, "_"), t.UTC().Format("20060102T150405.000000Z")))
}

// Validate checks the rules that need no other resource.
func (j BatchJob) Validate() Violations {
	v := j.validate()
	v.Check("starting_replica_count", checkRange(j.Replicas(), 1, MaxReplicas))
	v.Check("max_replica_count", checkRange(j.MaxReplicaCount, 0, MaxReplicas))
	d := j.Deployment()
	d.Scaling = Scaling{}
	v = append(v, d.Validate()...)
	v.Check("batch_size", checkRange(cmp.Or(j.BatchSize, 1), 1, MaxBatchSize))
	v.Check("start_timeout", CheckDeadline(j.StartTimeout))
	if len(j.ModelParameters) > 0 && !json.Valid(j.ModelParameters) {
		v.Add("model_parameters", "is not JSON; in Terraform, use jsonencode()")
	}
	v.Nest("input_config", j.Input.validate())
	v.Nest("instance_config", j.Instance.validate())
	if j.Input.Format == FormatJSONL && j.Instance.Type == InstanceArray && len(j.Instance.IncludedFields) == 0 {
		v.Add("instance_config.included_fields", "is required to make arrays from JSON Lines: it gives the order of the values")
	}
	v.Check("output_config.output_uri_prefix", j.Output.URIPrefix.check())
	if j.Output.URIPrefix.HasWildcard() {
		v.Add("output_config.output_uri_prefix", "names one folder, so it cannot hold a wildcard")
	}
	return v
}

func (in BatchInput) validate() (v Violations) {
	if in.Format != FormatJSONL && in.Format != FormatCSV {
		v.Add("instances_format", "must be %q or %q, not %.40q", FormatJSONL, FormatCSV, in.Format)
	}
	if len(in.URIs) == 0 || len(in.URIs) > MaxInputFiles {
		v.Add("uris", "must have from 1 to %d entries, not %d", MaxInputFiles, len(in.URIs))
	}
	for i, uri := range in.URIs {
		v.Check(indexed("uris", i), uri.checkInput())
	}
	csv := in.CSV
	if in.Format == FormatJSONL && csv.Given() {
		v.Add("csv", "applies only when instances_format is %q", FormatCSV)
	}
	if len(csv.Delimiter) > 1 || !strings.Contains(CSVDelimiters, csv.Delimiter) {
		v.Add("csv.delimiter", "must be one of %q, not %.20q", strings.Split(CSVDelimiters, ""), csv.Delimiter)
	}
	v.Check("csv", checkFieldNames(slices.Concat(csv.TextColumns, csv.NumberColumns)))
	return v
}

// CSVDelimiters are the characters that can separate a CSV file's cells.
const CSVDelimiters = ",;\t|"

func (c InstanceConfig) validate() (v Violations) {
	if c.Type != "" && c.Type != InstanceObject && c.Type != InstanceArray {
		v.Add("instance_type", "must be %q or %q, not %.40q", InstanceObject, InstanceArray, c.Type)
	}
	v.Check("included_fields", checkFieldNames(c.IncludedFields))
	v.Check("excluded_fields", checkFieldNames(c.ExcludedFields))
	if len(c.IncludedFields) > 0 && len(c.ExcludedFields) > 0 {
		v.Add("excluded_fields", "cannot be set together with included_fields")
	}
	if c.KeyField != "" && slices.Contains(c.IncludedFields, c.KeyField) {
		v.Add("key_field", "is never sent to the model, so it cannot be one of included_fields")
	}
	return v
}

func checkFieldNames(names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if name == "" {
			return errors.New("lists an empty name")
		} else if seen[name] {
			return fmt.Errorf("lists %.80q twice", name)
		}
		seen[name] = true
	}
	return nil
}

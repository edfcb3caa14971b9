package provider

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type batchJobState struct {
	ID       ebb.Name `tfsdk:"id"`
	Project  string   `tfsdk:"project"`
	Location string   `tfsdk:"location"`
	described

	Model                ebb.Name             `tfsdk:"model"`
	ModelParameters      string               `tfsdk:"model_parameters"`
	Input                batchInputState      `tfsdk:"input_config"`
	Instance             *instanceConfigState `tfsdk:"instance_config"`
	Output               batchOutputState     `tfsdk:"output_config"`
	BatchSize            int                  `tfsdk:"batch_size"`
	StartingReplicaCount int                  `tfsdk:"starting_replica_count"`
	MaxReplicaCount      int                  `tfsdk:"max_replica_count"`
	MachineSpec          *machineState        `tfsdk:"machine_spec"`
	Pools                []string             `tfsdk:"pools"`
	Spot                 bool                 `tfsdk:"spot"`
	StartTimeout         timetypes.GoDuration `tfsdk:"start_timeout"`
	WaitForCompletion    *bool                `tfsdk:"wait_for_completion"`
	Timeouts             timeouts.Value       `tfsdk:"timeouts"`

	State           ebb.JobState `tfsdk:"state"`
	StatusMessage   string       `tfsdk:"status_message"`
	OutputDirectory ebb.URI      `tfsdk:"output_directory"`
	SuccessfulCount int64        `tfsdk:"successful_count"`
	FailedCount     int64        `tfsdk:"failed_count"`
	IncompleteCount int64        `tfsdk:"incomplete_count"`
	PartialFailures []string     `tfsdk:"partial_failures"`
	StartTime       *string      `tfsdk:"start_time"`
	EndTime         *string      `tfsdk:"end_time"`
}

type batchInputState struct {
	Format string    `tfsdk:"instances_format"`
	URIs   []ebb.URI `tfsdk:"uris"`
	CSV    *csvState `tfsdk:"csv"`
}

type csvState struct {
	Delimiter     string   `tfsdk:"delimiter"`
	TextColumns   []string `tfsdk:"text_columns"`
	NumberColumns []string `tfsdk:"number_columns"`
}

type instanceConfigState struct {
	Type           string   `tfsdk:"instance_type"`
	KeyField       string   `tfsdk:"key_field"`
	IncludedFields []string `tfsdk:"included_fields"`
	ExcludedFields []string `tfsdk:"excluded_fields"`
}

type batchOutputState struct {
	URIPrefix ebb.URI `tfsdk:"output_uri_prefix"`
}

func batchJobSchema() schema.Schema {
	uris := optionalStrings("Files, as `file:///PATH` on the controller's machine, `gs://BUCKET/PATH` or `s3://BUCKET/PATH`. " +
		"`*` and `?` match within one segment of a path.")
	uris.Optional, uris.Required = false, true

	return schema.Schema{
		MarkdownDescription: "Runs every row of some files through a model version, once, on replicas of its own. " +
			"A change to what it does replaces it, which runs it again. Destroying it cancels it, and never deletes results.",
		Attributes: merge(describedAttributes(), attributes{
			"id":               idAttribute(ebb.KindBatchJob),
			"project":          namePart(ebb.KindProject, false, "Defaults to the provider's."),
			"location":         namePart(ebb.KindLocation, false, "Defaults to the provider's."),
			"model":            requiredString("The model's `version_name`."),
			"model_parameters": optionalString("JSON that is sent as `parameters` with every request.", spelling(spellJSON)),
			"input_config": schema.SingleNestedAttribute{Required: true, MarkdownDescription: "Where the rows are.", Attributes: attributes{
				"instances_format": requiredString("`jsonl`, with one instance on each line, or `csv`, with a header."),
				"uris":             uris,
				"csv": optionalObject("What a CSV file does not say about itself.", attributes{
					"delimiter":      optionalString("A comma, which is the default, a semicolon, a tab or `|`."),
					"text_columns":   optionalStrings("Columns that are sent as text, whatever they hold."),
					"number_columns": optionalStrings("Columns that are sent as numbers, even in quotes."),
				}),
			}},
			"instance_config": optionalObject("How a row becomes the instance that the model gets.", attributes{
				"instance_type":   optionalString("`object` or `array`. Left out, a JSON line is sent as it is, and a CSV row as an array."),
				"key_field":       optionalString("A field that is kept from the model, and written as `key` in place of the instance."),
				"included_fields": optionalStrings("The only fields to send, in this order."),
				"excluded_fields": optionalStrings("Fields not to send."),
			}),
			"output_config": schema.SingleNestedAttribute{Required: true, MarkdownDescription: "Where the results go.", Attributes: attributes{
				"output_uri_prefix": requiredString("A `file://`, `gs://` or `s3://` folder, in which the job makes one of its own."),
			}},
			"batch_size":             optionalCount(fmt.Sprintf("Rows in one request. Defaults to %d.", ebb.DefaultBatchSize)),
			"starting_replica_count": optionalCount("How many replicas run. Defaults to 1."),
			"max_replica_count":      optionalCount("Accepted and ignored, as in Vertex AI: a job does not autoscale."),
			"machine_spec":           machineAttribute("What each replica runs on."),
			"pools":                  optionalStrings("Names of pools, tried in order. Defaults to the built-in pool."),
			"spot":                   optionalBool("Draws on preemptible quota."),
			"start_timeout":          optionalPeriod("How long the job may be without a ready replica before it fails. Defaults to `30m`."),
			"wait_for_completion":    optOut("Whether the apply that creates the job waits for its end, and fails if it does. Defaults to true."),
			"timeouts": optionalTimeouts(timeouts.Opts{
				Create: true, CreateDescription: "How long to wait for the job's end. The job goes on after that. Defaults to `24h`.",
				Delete: true, DeleteDescription: "How long to wait for a cancelled job to stop. Defaults to `2h`.",
			}),
			"output_directory": constant("The folder that gets `predictions_NNNN.jsonl` and `errors_NNNN.jsonl`."),

			// These move in the background, so none may promise its old value in a plan.
			"state":            resultString("`PENDING`, `RUNNING`, `CANCELLING`, `SUCCEEDED`, `PARTIALLY_SUCCEEDED`, `FAILED` or `CANCELLED`."),
			"status_message":   resultString("Why it failed, or is short of replicas. Empty otherwise."),
			"successful_count": resultCount("Rows with a prediction."),
			"failed_count":     resultCount("Rows with an error."),
			"incomplete_count": resultCount("Rows with neither."),
			"partial_failures": schema.ListAttribute{
				Computed: true, ElementType: types.StringType, MarkdownDescription: fmt.Sprintf("The errors of the first %d failed rows.", ebb.MaxPartialFailures),
			},
			"start_time": resultString("When it began to send rows, in RFC 3339."),
			"end_time":   resultString("When it ended, in RFC 3339."),
		}),
	}
}

// spellJSON writes JSON as the API returns it.
func spellJSON(s string) string {
	compact, err := json.Marshal(json.RawMessage(s))
	if err != nil {
		return s
	}
	return string(compact)
}

func (s batchJobState) toAPI() ebb.BatchJob {
	work := ebb.BatchWork{
		Model: s.Model, ModelParameters: json.RawMessage(s.ModelParameters), BatchSize: s.BatchSize,
		Input: ebb.BatchInput{Format: s.Input.Format, URIs: s.Input.URIs}, Output: ebb.BatchOutput(s.Output),
		StartingReplicaCount: s.StartingReplicaCount, MachineSpec: convert(s.MachineSpec, machineState.toAPI), Pools: s.Pools, Spot: s.Spot,
		StartTimeout: toDuration(s.StartTimeout),
	}
	if s.Input.CSV != nil {
		work.Input.CSV = ebb.CSVOptions(*s.Input.CSV)
	}
	if s.Instance != nil {
		work.Instance = ebb.InstanceConfig(*s.Instance)
	}
	return ebb.BatchJob{Metadata: ebb.Metadata(s.described), BatchWork: work, MaxReplicaCount: s.MaxReplicaCount}
}

// refreshed returns the state as the controller has it. What a job does cannot change, so that is read only by an import.
func (s batchJobState) refreshed(job ebb.BatchJob) batchJobState {
	if s.Model == "" {
		s.importWork(job.BatchWork)
	}
	s.ID, s.Project, s.Location = job.Name, job.Name.Project(), job.Name.Location()
	s.described, s.MaxReplicaCount = described(job.Metadata), job.MaxReplicaCount

	s.State, s.StatusMessage, s.OutputDirectory = job.State, job.StatusMessage, job.OutputDirectory
	if job.Error != nil {
		s.StatusMessage = job.Error.Message
	}
	s.SuccessfulCount, s.FailedCount, s.IncompleteCount = job.Stats.Successful, job.Stats.Failed, job.Stats.Incomplete
	s.PartialFailures = convertAll(job.PartialFailures, (*ebb.Error).Error)
	s.StartTime, s.EndTime = fromTime(job.StartTime), fromTime(job.EndTime)
	return s
}

func (s *batchJobState) importWork(w ebb.BatchWork) {
	s.Model, s.ModelParameters, s.BatchSize = w.Model, string(w.ModelParameters), w.BatchSize
	s.Input, s.Output = batchInputState{Format: w.Input.Format, URIs: w.Input.URIs}, batchOutputState(w.Output)
	if w.Input.CSV.Given() {
		s.Input.CSV = new(csvState(w.Input.CSV))
	}
	if w.Instance.Given() {
		s.Instance = new(instanceConfigState(w.Instance))
	}
	s.StartingReplicaCount, s.MachineSpec, s.Pools, s.Spot = w.StartingReplicaCount, convert(w.MachineSpec, machineFromAPI), w.Pools, w.Spot
	s.StartTimeout, s.WaitForCompletion = fromDuration(w.StartTimeout), new(true)
}

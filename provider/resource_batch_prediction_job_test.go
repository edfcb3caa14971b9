package provider_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const batchJob = "ebb_batch_prediction_job.j"

// jobFolder holds a job's input and gets its results.
type jobFolder string

func (w world) jobFolder(csv string) jobFolder {
	dir := w.t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "in.csv"), []byte(csv), 0o600); err != nil {
		w.t.Fatal(err)
	}
	return jobFolder(dir)
}

func (dir jobFolder) config(lines ...string) string {
	return model("chat") + fmt.Sprintf(`resource "ebb_batch_prediction_job" "j" {
  model         = ebb_model.chat.version_name
  input_config  = { instances_format = "csv", uris = ["file://%[1]s/*.csv"], csv = { delimiter = ";" } }
  output_config = { output_uri_prefix = "file://%[1]s" }
  %s
}
`, dir, strings.Join(lines, "\n"))
}

// stuck keeps the model from answering.
func (dir jobFolder) stuck() string {
	return fmt.Sprintf(`model_parameters = jsonencode({ await = "%[1]s/never", arrived = "%[1]s/arrived" })`, dir)
}

// results returns the predictions of every job that has run.
func (dir jobFolder) results(t *testing.T) (text string) {
	for _, file := range rigtest.Must(filepath.Glob(filepath.Join(string(dir), "*", "predictions_*")))(t) {
		text += string(rigtest.Must(os.ReadFile(file))(t))
	}
	return text
}

func (w world) jobs() []ebb.BatchJob {
	return rigtest.Must(client.List[ebb.BatchJob](w.t.Context(), w.Client, rigtest.Here+"/batchPredictionJobs"))(w.t)
}

func TestBatchJobRunsOnceUnlessItsWorkChanges(t *testing.T) {
	w := start(t)
	dir := w.jobFolder("id;n\na;9007199254740993\nb;1;2\n")
	const keyed, parameters = `instance_config = { key_field = "id" }`, `model_parameters = "{ \"a\": \"<\" }"`
	w.run(
		resource.TestStep{Config: dir.config(keyed, parameters), Check: all(
			has(batchJob, "state", "PARTIALLY_SUCCEEDED"), has(batchJob, "successful_count", "1"), has(batchJob, "failed_count", "1"),
			resource.TestMatchResourceAttr(batchJob, "partial_failures.0", says("in.csv:3", "3 cells")),
		)},
		importsCleanly(batchJob),
		resource.TestStep{
			Config:           dir.config(keyed, parameters, `labels = { team = "ml" }`, "max_replica_count = 9", "batch_size = 64", "machine_spec = {}"),
			ConfigPlanChecks: plans(batchJob, plancheck.ResourceActionUpdate), Check: has(batchJob, "labels.team", "ml"),
		},
		resource.TestStep{Config: dir.config(), ConfigPlanChecks: plans(batchJob, plancheck.ResourceActionReplace)},
		resource.TestStep{
			PreConfig: func() { rigtest.Must(t, w.Delete(t.Context(), w.jobs()[0].Name))(t) },
			Config:    dir.config(), PlanOnly: true,
		},
	)
	want := `{"key":"a","prediction":[9007199254740993]}` + "\n" + `{"instance":["a",9007199254740993],"prediction":["a",9007199254740993]}` + "\n"
	if got := dir.results(t); got != want {
		t.Errorf("after the destroy the results are:\n%s", got)
	}
}

func TestFailedBatchJobFailsTheApplyAndTheNextRunsItAgain(t *testing.T) {
	w := start(t)
	dir := w.jobFolder("a,b\n1,2\n")
	w.run(
		resource.TestStep{Config: dir.config(), ExpectError: says("is FAILED", "in.csv:1", `separated by ","`)},
		resource.TestStep{
			PreConfig: func() {
				rigtest.Must(t, os.WriteFile(filepath.Join(string(dir), "in.csv"), []byte("a;b\n1;2\n"), 0o600))(t)
			},
			Config: dir.config(), ConfigPlanChecks: plans(batchJob, plancheck.ResourceActionReplace), Check: has(batchJob, "state", "SUCCEEDED"),
		},
	)
}

func TestBatchJobOutlastsTheApplyAndDestroyCancelsIt(t *testing.T) {
	w := start(t)
	dir := w.jobFolder("a;b\n1;2\n")
	w.run(
		resource.TestStep{Config: dir.config(dir.stuck(), `timeouts = { create = "200ms" }`), ExpectError: says("has not ended", "terraform untaint")},
		resource.TestStep{
			Config: dir.config(dir.stuck(), "wait_for_completion = false"), ConfigPlanChecks: plans(batchJob, plancheck.ResourceActionReplace),
			Check: has(batchJob, "state", "PENDING"),
		},
	)
	if left := w.jobs(); len(left) > 0 {
		t.Errorf("destroy left %+v", left)
	}
}

func TestInterruptedApplyKeepsItsBatchJob(t *testing.T) {
	w := start(t)
	dir := w.jobFolder("a;b\n1;2\n")
	tf := w.Terraform(w.folder(dir.config(dir.stuck())))
	apply := tf.Command(t.Context(), "apply", "-auto-approve")
	rigtest.Must(t, apply.Start())(t)
	rigtest.ReadPID(t, filepath.Join(string(dir), "arrived"))
	rigtest.Must(t, apply.Process.Signal(os.Interrupt))(t)
	if err := apply.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"), "No changes")
}

func TestValidateChecksABatchJobWithoutAController(t *testing.T) {
	w := start(t)
	tf := w.Terraform(w.folder(`resource "ebb_batch_prediction_job" "j" {
  model                  = "chat"
  model_parameters       = "{"
  starting_replica_count = 1001
  input_config           = { instances_format = "jsonl", uris = ["file://in.jsonl", "gs://data/in/", "s3://data/**"], csv = { delimiter = "::" } }
  instance_config        = { instance_type = "array", excluded_fields = ["a", "a"] }
  output_config          = { output_uri_prefix = "/tmp/*" }
}`))
	w.Stop(os.Interrupt)
	output, _ := tf.Command(t.Context(), "validate").CombinedOutput() // it fails, as the output shows
	rigtest.Contains(t, strings.Join(strings.Fields(string(output)), " "), ".version_name", "jsonencode()", "from 1 to 1000", "abspath()",
		"names a folder", `"**"`, "applies only when", "csv.delimiter: must be one of", "order of the values", `lists "a" twice`, "cannot hold a wildcard")
}

func TestBatchExampleTellsLanguagesApart(t *testing.T) {
	w := start(t)
	tf := w.Terraform(filepath.Join(rigtest.Root(), "examples", "batch"))
	rigtest.Contains(t, rigtest.Run(t, tf, "apply", "-auto-approve"), "5 of 6 rows succeeded", "sentences.jsonl:4")
	predictions := rigtest.Must(os.ReadFile(filepath.Join(rigtest.Run(t, tf, "output", "-raw", "results"), "predictions_0001.jsonl")))(t)
	if !says("train leaves", `"en"`, "Zug", `"de"`, "tren sale", `"es"`, "train part", `"fr"`, "treno", `"it"`).Match(predictions) {
		t.Errorf("got %s", predictions)
	}
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"), "No changes")
}

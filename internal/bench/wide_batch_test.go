package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const batchConfig = `
resource "ebb_batch_prediction_job" "j" {
  model         = %q
  input_config  = { instances_format = "jsonl", uris = [%q] }
  output_config = { output_uri_prefix = %q }
}
output "done" { value = ebb_batch_prediction_job.j.successful_count }
`

const batchRequest = `{"displayName": "j", "model": %q, "inputConfig": {"instancesFormat": "jsonl", "gcsSource": {"uris": [%q]}},
"outputConfig": {"predictionsFormat": "jsonl", "gcsDestination": {"outputUriPrefix": %q}}}`

// tryBatch times whole jobs, from their submission to their end, on one replica of a model that echoes.
func tryBatch(t trial) {
	s, n := t.serve(), 10_000*t.scale
	model, results := s.c.Model("echo").VersionName, ebb.URI("file://"+t.TempDir())
	jsonl, csv := customerFiles(t, n)
	finish := func(job ebb.BatchJob) {
		t.expect("rows done", int(rigtest.Must(s.c.WaitJob(t.Context(), job))(t).Stats.Successful), n)
	}
	submit := func(format string, file ebb.URI) {
		finish(rigtest.Must(s.c.SubmitJob(t.Context(), rigtest.Here, ebb.BatchJob{BatchWork: ebb.BatchWork{
			Model: model, Input: ebb.BatchInput{Format: format, URIs: []ebb.URI{file}}, Output: ebb.BatchOutput{URIPrefix: results},
		}}))(t))
	}

	const job = "Batch of 10,000 rows of JSONL"
	s.once(job, viaAPI, func() { submit(ebb.FormatJSONL, jsonl) })
	s.once(job, viaREST, func() {
		var created struct{ Name ebb.Name }
		reply := s.call(http.MethodPost, restHere+"/batchPredictionJobs", fmt.Sprintf(batchRequest, model, jsonl, results))
		if err := json.Unmarshal([]byte(reply), &created); err != nil {
			t.Fatal(err)
		}
		finish(ebb.BatchJob{Name: created.Name})
	})
	tf := s.terraform(fmt.Sprintf(batchConfig, model, jsonl, results))
	s.once(job, viaTerraform, func() { rigtest.Contains(t, rigtest.Run(t, tf, "apply", "-auto-approve"), fmt.Sprint("done = ", n)) })
	s.once("Batch of 10,000 rows of CSV", viaAPI, func() { submit(ebb.FormatCSV, csv) })
}

// customerFiles writes the same rows in both formats. Their text varies in length, and needs quoting.
func customerFiles(t trial, n int) (jsonl, csv ebb.URI) {
	var lines, table strings.Builder
	table.WriteString("id,age,spend,city,review\n")
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range n {
		age, spend, city := 18+random.IntN(70), random.ExpFloat64()*100, []string{"Zürich", "Lagos", "大阪"}[random.IntN(3)]
		review := strings.Repeat(`late, but "fine" `, random.IntN(20)) + "overall"
		fmt.Fprintf(&lines, `{"id": %d, "age": %d, "spend": %.2f, "city": %q, "review": %q}`+"\n", i, age, spend, city, review)
		fmt.Fprintf(&table, "%d,%d,%.2f,%s,\"%s\"\n", i, age, spend, city, strings.ReplaceAll(review, `"`, `""`))
	}
	return ebb.URI("file://" + write(t.B, "rows.jsonl", lines.String())), ebb.URI("file://" + write(t.B, "rows.csv", table.String()))
}

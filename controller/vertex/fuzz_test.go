package vertex

import (
	"strings"
	"testing"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func FuzzFilterObeysLogicAndKeepsQuotedTextAsText(f *testing.F) {
	for _, filter := range []string{
		"", `display_name="chat"`, `displayName:ch* AND -labels.team:*`, `labels:team OR labels."a b"!='x'`, `NOT (state=JOB_STATE_RUNNING)`,
		`create_time>"2027-01-31T12:00:00Z"`, `create_time>0`, `model_version_id<`, `(((`, `)`, `"`, `a="\`, "name:*\xff", `labels.=x`, `error=1`,
		`input_config:*`, strings.Repeat("-(", 2000), `a\" OR name:*`,
	} {
		f.Add(filter)
	}
	f.Fuzz(func(t *testing.T, text string) {
		job := (&aiplatformpb.BatchPredictionJob{
			Name: "jobs/1", DisplayName: text, Labels: map[string]string{"team": "ml"}, CreateTime: &timestamppb.Timestamp{Seconds: 2e9},
		}).ProtoReflect()
		holds := func(filter string, want bool) {
			if len(filter) > maxFilterBytes {
				return
			}
			if matches, err := parseFilter(filter, job.Descriptor()); err != nil || matches(job) != want {
				t.Errorf("%q should be %t: %v", filter, want, err)
			}
		}
		quoted := `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(text) + `"`
		holds("display_name="+quoted, true)
		holds("name!="+quoted+" OR name=jobs/1", true)
		holds("display_name!="+quoted, false)

		if matches, err := parseFilter(text, job.Descriptor()); err == nil {
			holds("NOT ( "+text+" )", !matches(job))
			holds("( "+text+" ) OR -( "+text+" )", true)
			holds("( "+text+" ) name=other", false)
		}
	})
}

func FuzzLenientJSONAgreesWithStrictJSON(f *testing.F) {
	for _, body := range []string{
		"", "null", "{}", "\uFEFF{\r\n}", `{"endpoint": "e", /* why */ "updateMask": "deployed_model.min_replica_count",}`, `{"updateMask": {"paths": ["a_b", "_"]}}`,
		`{"updateMask": "aB,c"}`, `{"update_mask": null}`, `{"endpoint": "// \" /*"}`, `{"endpoint": "a\\", "unknown": 1}`, "/*",
		`{"a":` + strings.Repeat("[", 20_000),
		`{"deployedModel": {"dedicatedResources": {"flexStart": {"maxRuntimeDuration": {"seconds": "60", "nanos": 5}}}}}`,
		`{"deployedModel": {"dedicatedResources": {"scaleToZeroSpec": {"minScaleupPeriod": "300s", "idleScaledownPeriod": {"seconds": 1e3}}}}}`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		var strict, lenient, again aiplatformpb.MutateDeployedModelRequest
		err := unmarshalLeniently([]byte(body), &lenient)
		if protojson.Unmarshal([]byte(body), &strict) == nil && (err != nil || !proto.Equal(&strict, &lenient)) {
			t.Errorf("got %v, want %v: %v", &lenient, &strict, err)
		}
		if err != nil {
			return
		}
		if err := unmarshalLeniently([]byte("\uFEFF// a note\r\n"+strings.TrimPrefix(body, "\uFEFF")+"\r\n"), &again); err != nil || !proto.Equal(&again, &lenient) {
			t.Errorf("as an editor saves it, it gives %v, want %v: %v", &again, &lenient, err)
		}
	})
}

package controller_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// description is the part of the OpenAPI description that says what can be sent.
type description struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	OperationID string
	Parameters  []parameter
	RequestBody struct {
		Content map[string]struct{ Schema *schema }
	}
}

type parameter struct{ Name, In string }

type schema struct {
	Ref        string `json:"$ref"`
	Type       json.RawMessage
	ReadOnly   bool
	Properties map[string]*schema
	Items      *schema
	// AdditionalProperties is the schema of a map's values, or false.
	AdditionalProperties json.RawMessage
}

var (
	badTexts = []string{
		"", " ", "\x00", "\xff", "-1", "-1h", "9223372036854775807", "2562047h", "a/../b", "%zz", "*", "@", "$(", "'\"\\\r\n", "é\u202e", strings.Repeat("x", 5000),
		string(rigtest.Here) + "/models/m@\x00", string(rigtest.Here) + "/autoscalingSpecs/s@\x00",
	}
	badNumbers = []string{"0", "-1", "0.5", "1e-320", "2147483648", "9223372036854775807", "-9223372036854775808", "1e308"}
	badBodies  = []string{"", "null", "[]", "1", `""`, "{", "{}", `{"": 1}`, "\xff\xfe{\x00}\x00", strings.Repeat(`{"a":`, 20_000), strings.Repeat(" ", 1<<20+1)}
)

// spoil returns each way to make one part of a JSON value bad. The other parts stay valid, so that it gets past the first checks.
func (d *description) spoil(s *schema, valid string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if s.Ref != "" {
			s = d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")]
		}
		all := []string{"null", "true", "{}", "[]"}
		var values schema
		switch kind := string(s.Type); {
		case s.Properties != nil:
			fields := map[string]json.RawMessage{}
			_ = json.Unmarshal([]byte(valid), &fields) // there may be no valid value
			for name, field := range s.Properties {
				for bad := range d.spoil(field, string(fields[name])) {
					spoilt := maps.Clone(fields)
					spoilt[name] = json.RawMessage(bad)
					if all = append(all, encode(spoilt)); field.ReadOnly {
						break
					}
				}
			}
		case s.Items != nil:
			item := strings.TrimSuffix(strings.TrimPrefix(valid, "["), "]")
			for bad := range d.spoil(s.Items, item) {
				all = append(all, "["+bad+"]")
			}
			all = append(all, "["+strings.Repeat(cmp.Or(item, "null")+",", 1100)+"null]")
		case json.Unmarshal(s.AdditionalProperties, &values) == nil:
			for bad := range d.spoil(&values, "") {
				all = append(all, `{"a": `+bad+"}")
			}
			for _, key := range badTexts {
				all = append(all, "{"+encode(key)+": null}")
			}
		case strings.Contains(kind, "string"):
			for _, text := range badTexts {
				all = append(all, encode(text))
			}
		case !strings.Contains(kind, "boolean"):
			all = append(all, badNumbers...)
		}
		slices.Values(all)(yield)
	}
}

func encode[T any](value T) string {
	text, _ := json.Marshal(value) // it is JSON already, or a string
	return string(text)
}

// furnish makes resources for the routes to find. It returns their IDs by placeholder, and a valid body by its schema's name.
func furnish(t *testing.T, c *rigtest.Controller) (ids, bodies map[string]string) {
	model, endpoint, folder := c.Model("m"), c.Endpoint("e"), "file://"+t.TempDir()
	op, err := c.Deploy(t.Context(), endpoint, deployment(model, 1, 1), 0)
	deployed := rigtest.Must(c.Finish(op, err))(t)
	bodies = map[string]string{
		"Model":           `{"container": {"command": ["a"]}}`,
		"DeployedModel":   fmt.Sprintf(`{"model": %q}`, model.VersionName),
		"TrafficSplit":    encode(ebb.TrafficSplit{Targets: []ebb.Share{{DeployedModel: deployed, Percent: 100}}}),
		"AutoscalingSpec": `{"min_replica_count": 0, "max_replica_count": 2}`,
		"Pool":            `{"hosts": {}}`,
		"Secret":          `{"value": "v"}`,
		"APIKey":          `{"role": "viewer", "project": "default"}`,
		"TrustRule":       encode(rigtest.StartIssuer(t).Rule(ebb.Grant{Role: ebb.RoleViewer, Project: "default"})),
		"BatchJob": fmt.Sprintf(`{"model": %q, "input_config": {"instances_format": "csv", "uris": [%q]}, "output_config": {"output_uri_prefix": %q}}`,
			model.VersionName, folder+"/in.csv", folder),
	}
	for path, body := range map[string]string{
		here + "/autoscalingSpecs?id=s": "{}", "/ebb/v1/projects/default/secrets?id=s": bodies["Secret"], "/ebb/v1/projects?id=default": "{}",
		"/ebb/v1/projects/default/quota": "{}", "/ebb/v1/" + ebb.KindAPIKey.Collection + "?id=s": bodies["APIKey"],
		"/ebb/v1/" + ebb.KindTrustRule.Collection + "?id=s": bodies["TrustRule"], "/ebb/v1/hosts/s/joinToken": `{"pool": "basement"}`,
	} {
		expect(t, c.API, http.MethodPost, path, body, http.StatusOK)
	}
	var job ebb.BatchJob
	if err := json.Unmarshal([]byte(expect(t, c.API, http.MethodPost, here+"/batchPredictionJobs", bodies["BatchJob"], http.StatusOK)), &job); err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"{project}": "default", "{location}": "local", "{model}": "m", "{endpoint}": "e", "{pool}": "basement",
		"{deployed_model}": deployed.ID(), "{operation}": op.Name.ID(), "{batch_prediction_job}": job.Name.ID(),
	}, bodies
}

func TestNoMalformedNameParameterOrBodyGivesAServerError(t *testing.T) {
	t.Parallel()
	c := withHosts(t)
	ids, bodies := furnish(t, c)
	var d description
	if err := json.Unmarshal([]byte(expect(t, c.API, http.MethodGet, "/ebb/v1/openapi.json", "", http.StatusOK)), &d); err != nil {
		t.Fatal(err)
	}
	placeholder, statuses := regexp.MustCompile(`{\w+}`), map[int]int{}
	fill := func(pattern string) string {
		return placeholder.ReplaceAllStringFunc(pattern, func(name string) string { return cmp.Or(ids[name], "s") })
	}
	for pattern, methods := range d.Paths {
		for method, op := range methods {
			send := func(path, query, body string) int {
				reply, err := c.Send(strings.ToUpper(method), path+"?"+query, body)
				var refusal ebb.ErrorReply
				explained := reply.Status == http.StatusOK || json.Unmarshal([]byte(reply.Body), &refusal) == nil && refusal.Error != nil && refusal.Error.Message != ""
				if statuses[reply.Status]++; err != nil || reply.Status >= 500 || !explained {
					t.Errorf("%s %.200q %.200q %.300q gave %d %.300s %.300v", op.OperationID, path, query, body, reply.Status, reply.Body, err)
				}
				return reply.Status
			}
			// Commands are only checked. So each finds things as they were, and no pool or job that they describe is ever acted on.
			valid, body := url.Values{}, ""
			for name, value := range map[string]string{"validate_only": "true", "id": "new", "update_mask": "display_name,model,scaling,pools,max_concurrency"} {
				if slices.Contains(op.Parameters, parameter{name, "query"}) {
					valid.Set(name, value)
				}
			}
			path := fill(pattern)
			if s := op.RequestBody.Content["application/json"].Schema; s != nil {
				body = cmp.Or(bodies[s.Ref[strings.LastIndex(s.Ref, "/")+1:]], "{}")
				for _, bad := range slices.AppendSeq(slices.Clone(badBodies), d.spoil(s, body)) {
					send(path, valid.Encode(), bad)
				}
			}
			for _, p := range op.Parameters {
				for _, bad := range badTexts {
					if query := maps.Clone(valid); p.In == "path" {
						send(fill(strings.Replace(pattern, "{"+p.Name+"}", url.PathEscape(bad), 1)), valid.Encode(), body)
					} else if p.Name != "wait" || bad != "2562047h" { // which is valid, and waits
						query.Set(p.Name, bad)
						send(path, query.Encode(), body)
					}
				}
			}
			for _, mangled := range []string{"&%zz", "&validate_only=%", "&validate_only=false"} {
				if status := send(path, valid.Encode()+mangled, body); status != http.StatusBadRequest {
					t.Errorf("%s with %s gave %d", op.OperationID, mangled, status)
				}
			}
		}
	}
	if t.Logf("statuses: %v", statuses); statuses[http.StatusOK] < 500 || statuses[http.StatusBadRequest] < 5000 {
		t.Error("too few requests were sent, or got past the first checks")
	}
}

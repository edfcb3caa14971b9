package vertex

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1pb "cloud.google.com/go/aiplatform/apiv1/aiplatformpb"
	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Both versions are served from v1beta1's types. This holds that to be right for each new release of them.
func TestV1IsV1beta1WithoutItsOwnFields(t *testing.T) {
	t.Parallel()
	seen := map[protoreflect.FullName]bool{}
	var compare func(stable, beta protoreflect.MessageDescriptor)
	compare = func(stable, beta protoreflect.MessageDescriptor) {
		if seen[stable.FullName()] {
			return
		}
		seen[stable.FullName()] = true
		for i := range beta.Fields().Len() {
			b := beta.Fields().Get(i)
			switch s := stable.Fields().ByNumber(b.Number()); {
			case s == nil:
				// What Ebb takes, it may show.
				if _, restricted := supported[beta.Name()]; !betaOnly.has(b) && !isOutputOnly(b) && (!restricted || supported.has(b)) {
					t.Errorf("v1 lacks %s, and betaOnly does not list it", b.FullName())
				}
			case betaOnly.has(b):
				t.Errorf("v1 has %s now", b.FullName())
			case s.Name() != b.Name() || s.Kind() != b.Kind() || s.Cardinality() != b.Cardinality():
				t.Errorf("%s is %s in v1", b.FullName(), s.FullName())
			case b.Message() != nil && !isOutputOnly(b) && (supported[beta.Name()] == "" || supported.has(b)):
				compare(s.Message(), b.Message())
			}
		}
	}
	find := func(v version, method string) protoreflect.MethodDescriptor {
		d, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(packagePrefix + string(v) + "." + strings.Replace(method, "/", ".", 1)))
		if err != nil {
			t.Fatal(method, err)
		}
		return d.(protoreflect.MethodDescriptor)
	}
	compare(new(v1pb.PredictRequest).ProtoReflect().Descriptor(), new(pb.PredictRequest).ProtoReflect().Descriptor())
	for method := range NewManagement(nil, nil).methods {
		if !strings.HasPrefix(method, "Operations/") {
			compare(find(v1, method).Input(), find(v1beta1, method).Input())
			compare(find(v1, method).Output(), find(v1beta1, method).Output())
		}
	}
}

func TestEachRequestHasOneHandler(t *testing.T) {
	const endpoint = "/v1/projects/p/locations/l/endpoints/e"
	for path, want := range map[string]string{
		endpoint + ":predict":                             "",
		endpoint + ":predict?$alt=json":                   "",
		endpoint + ":rawPredict?alt=json":                 "",
		endpoint + ":streamRawPredict":                    "",
		endpoint + "/chat/completions":                    "",
		endpoint + "/invoke/operations/1:cancel":          "",
		endpoint + "/invoke/x:rawPredict?$alt=json":       "",
		endpoint + "/deployedModels/1/invoke/x":           "",
		"/v1/projects/p/openai/models":                    "",
		"/v1/models":                                      "",
		"/ui/":                                            "",
		"/ebb/v1/projects/p/locations/l/operations/1":     "",
		endpoint + ":rawPredict?%24alt=json%3Benum":       "prediction",
		endpoint + "/chat/completions?$alt=json":          "prediction",
		"/google.cloud.aiplatform.v1.PredictionService/X": "prediction",
		endpoint:                                           "management",
		endpoint + ":deployModel":                          "management",
		endpoint + "/operations/1":                         "management",
		"/v1beta1/projects/p/locations/l/endpoints":        "management",
		"/ui/projects/p/locations/l/models/m/operations/1": "management",
		"/google.longrunning.Operations/GetOperation":      "management",
	} {
		r, got := httptest.NewRequest(http.MethodPost, path, nil), ""
		if Predicts(r) {
			got += "prediction"
		}
		if Manages(r) {
			got += "management"
		}
		if got != want {
			t.Errorf("%s goes to %q, want %q", path, got, want)
		}
	}
}

// BenchmarkPassingAPredictionBy is what the two predicates add to a plain prediction.
func BenchmarkPassingAPredictionBy(b *testing.B) {
	r := httptest.NewRequest(http.MethodPost, "/v1/projects/default/locations/local/endpoints/chat:predict", nil)
	b.ReportAllocs()
	for b.Loop() {
		if Predicts(r) || Manages(r) {
			b.Fatal("it is the gateway's")
		}
	}
}

package vertex_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var (
	badTexts  = []string{"", "\x00", "-99999999999999999999", "a/../*", "%zz '\"\\\r\n$(", strings.Repeat("é", 2500), here + "/models/real@"}
	badBodies = []string{"", "null", "[]", "1", "{", `{"": 1}`, "/*", "\xff\xfe{\x00}\x00", strings.Repeat(`{"a":`, 20_000), strings.Repeat(" ", 1<<20+1)}
	// badFrames are not whole gRPC messages: cut short, claiming 4 GiB, not protobuf, not UTF-8, and not gzip.
	badFrames = []string{
		"\x00\x00", "\x00\x00\x00\x00\x09\x0a", "\x00\xff\xff\xff\xff", "\x00\x00\x00\x00\x02\xff\xff", "\x00\x00\x00\x00\x03\x0a\x01\xff", "\x01\x00\x00\x00\x01x",
	}
)

const fullResources = `"dedicatedResources": {"maxReplicaCount": 2, "autoscalingMetricSpecs": [{"metricName": "cpu-usage"}],
	"scaleToZeroSpec": {"minScaleupPeriod": "600s"}, "flexStart": {"maxRuntimeDuration": "600s"},
	"machineSpec": {"machineType": "g2-standard-4", "reservationAffinity": {}}}`

// fullRequests set the inner messages that those of roleCases leave out, so that their fields are spoilt too.
var fullRequests = map[string]string{
	"EndpointService/UpdateEndpoint": `{"endpoint": {"name": "$E", "displayName": "e", "clientConnectionConfig": {"inferenceTimeout": "60s"}},
		"updateMask": "displayName,description,labels,trafficSplit,clientConnectionConfig"}`,
	"EndpointService/DeployModel": `{"endpoint": "$L/endpoints/empty", "deployedModel": {"id": "2", "model": "$M", ` + fullResources + `}}`,
	"EndpointService/MutateDeployedModel": `{"endpoint": "$E", "deployedModel": {"id": "$ID", ` + fullResources + `},
		"updateMask": "displayName,dedicatedResources.maxReplicaCount,dedicatedResources.autoscalingMetricSpecs"}`,
	"ModelService/UploadModel": `{"parent": "$L", "model": {"displayName": "m", "containerSpec": {"imageUri": "s:1", "env": [{"name": "A"}],
		"ports": [{"containerPort": 80}], "deploymentTimeout": "60s",
		"startupProbe": {"exec": {"command": ["a"]}}, "healthProbe": {"httpGet": {}}, "livenessProbe": {"grpc": {}}}}}`,
	"JobService/CreateBatchPredictionJob": `{"parent": "$L", "batchPredictionJob": ` + strings.TrimSuffix(aJob, "}") +
		`, "modelParameters": 1, "instanceConfig": {}, "manualBatchTuningParameters": {}, "dedicatedResources": {"machineSpec": {}}}}`,
	"Operations/WaitOperation": `{"name": "$O", "timeout": "1s"}`,
}

// badValues returns values for a field, or for an item of it.
func badValues(field protoreflect.FieldDescriptor, blank func() protoreflect.Value) (values []protoreflect.Value) {
	switch field.Kind() {
	case protoreflect.StringKind:
		for _, text := range badTexts {
			values = append(values, protoreflect.ValueOfString(text))
		}
		return values
	case protoreflect.Int32Kind:
		return []protoreflect.Value{protoreflect.ValueOfInt32(-1), protoreflect.ValueOfInt32(math.MaxInt32)}
	case protoreflect.Int64Kind:
		return []protoreflect.Value{protoreflect.ValueOfInt64(math.MinInt64), protoreflect.ValueOfInt64(math.MaxInt64)}
	case protoreflect.DoubleKind:
		return []protoreflect.Value{protoreflect.ValueOfFloat64(math.NaN())}
	case protoreflect.EnumKind:
		return []protoreflect.Value{protoreflect.ValueOfEnum(-1), protoreflect.ValueOfEnum(1)}
	case protoreflect.BoolKind:
		return []protoreflect.Value{protoreflect.ValueOfBool(true)}
	}
	return []protoreflect.Value{blank()}
}

// spoil makes each field of m bad in each way, and calls try while it is. The others stay valid, so that it gets past the first checks.
func spoil(m protoreflect.Message, try func()) {
	valid := proto.Clone(m.Interface())
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		with := func(change func()) {
			change()
			try()
			proto.Reset(m.Interface())
			proto.Merge(m.Interface(), valid)
		}
		switch {
		case vertex.IsOutputOnly(field):
		case field.IsMap():
			for _, value := range badValues(field.MapValue(), m.NewField(field).Map().NewValue) {
				with(func() { m.Mutable(field).Map().Set(protoreflect.ValueOfString("1").MapKey(), value) })
			}
			for _, key := range badValues(field.MapKey(), nil) {
				with(func() { m.Mutable(field).Map().Set(key.MapKey(), m.NewField(field).Map().NewValue()) })
			}
		case field.IsList():
			for _, value := range badValues(field, m.NewField(field).List().NewElement) {
				with(func() { m.Mutable(field).List().Append(value) })
			}
			if field.Message() != nil && m.Has(field) {
				spoil(m.Get(field).List().Get(0).Message(), try)
			}
		default:
			for _, value := range badValues(field, func() protoreflect.Value { return m.NewField(field) }) {
				with(func() { m.Set(field, value) })
			}
			if field.Message() != nil && m.Has(field) {
				with(func() { m.Clear(field) })
				spoil(m.Mutable(field).Message(), try)
			}
		}
	}
}

func procedureOf(method string) string {
	if strings.HasPrefix(method, "Operations/") {
		return "google.longrunning." + method
	}
	return "google.cloud.aiplatform.v1beta1." + method
}

func frame(flag byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(message))), message...)
}

// invoke sends the bytes of a gRPC call, and returns its status.
func (d door) invoke(method string, body []byte) (_ code.Code, message string) {
	r, w := httptest.NewRequestWithContext(d.t.Context(), http.MethodPost, "/"+procedureOf(method), bytes.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/grpc")
	r.Header.Set("Grpc-Encoding", "gzip")
	if vertex.Predicts(r) {
		vertex.NewPrediction(d.Gateway).ServeHTTP(w, r)
	} else {
		vertex.NewManagement(d.Service, slog.New(slog.DiscardHandler)).ServeHTTP(w, r)
	}
	status := func(name string) string { return cmp.Or(w.Header().Get(name), w.Header().Get(http.TrailerPrefix+name)) }
	return code.Code(rigtest.Must(strconv.Atoi(status("Grpc-Status")))(d.t)), rigtest.Must(url.PathUnescape(status("Grpc-Message")))(d.t)
}

// furnish makes what the requests of roleCases name, and returns what fills in their names.
func (d door) furnish() func(string) string {
	d.succeed("POST models:upload", `{"modelId": "real", "model": {"displayName": "M", "containerSpec": {"command": ["serves"]}}}`)
	d.succeed("POST endpoints?endpointId=real", `{"displayName": "E", "dedicatedEndpointEnabled": true}`)
	d.succeed("POST endpoints?endpointId=empty", `{"displayName": "E", "dedicatedEndpointEnabled": true}`)
	op := d.finish("POST endpoints/real:deployModel", strings.Replace(deployment("1", ""), "models/m", "models/real", 1)).Get("name").Str
	job := d.ok("POST batchPredictionJobs", strings.ReplaceAll(aJob, "$L", here)).Get("name").Str
	return strings.NewReplacer("$ID", "1", "$DONE", op, "$RUNNING", op, "$O", op, "$J", job,
		"$L", here, "$E", here+"/endpoints/real", "$M", here+"/models/real").Replace
}

// tryMalformed sends each bad form of one method's request, over both transports.
func (d door) tryMalformed(method string, fill func(string) string) (sent int) {
	t, row := d.t, roleCases[method]
	verb, target, _ := strings.Cut(fill(row.line), " ")
	path, query, _ := strings.Cut(target, "?")
	rest := func(path, query, body string) {
		sent++
		w := d.send(verb+" /v1beta1/"+path+"?"+query, body)
		if w.Code != http.StatusOK && (w.Code >= 500 || gjson.Get(w.Body.String(), "error.message").Str == "") {
			t.Errorf("%s %.200q %.200q %.600q gave %d %.300s", method, path, query, body, w.Code, w.Body)
		}
	}

	found := rigtest.Must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.Replace(procedureOf(method), "/", ".", 1))))(t)
	input := found.(protoreflect.MethodDescriptor).Input()
	request := rigtest.Must(protoregistry.GlobalTypes.FindMessageByName(input.FullName()))(t).New()
	if err := protojson.Unmarshal([]byte(fill(cmp.Or(fullRequests[method], row.request))), request.Interface()); err != nil {
		t.Fatal(err)
	}
	body := func() string {
		text, _ := protojson.Marshal(request.Interface()) // some values have no JSON, and so give one more bad body
		if row.body == "*" {
			return string(text)
		}
		return gjson.GetBytes(text, "[endpoint,model,batchPredictionJob].0").Raw
	}
	spoil(request, func() {
		sent++
		switch status, message := d.invoke(method, frame(0, rigtest.Must(proto.Marshal(request.Interface()))(t))); {
		case status != code.Code_OK && (message == "" || ebb.Code(status.String()).HTTPStatus() >= 500):
			t.Errorf("%s %.600v gave %s %.300s", method, request, status, message)
		case status != code.Code_OK && row.body != "": // the two share all that follows a request's acceptance, and writes are slow
			rest(path, query, body())
		}
	})

	for _, bad := range append(slices.Clone(badTexts), "\xff") {
		for segments, i := strings.Split(path, "/"), 1; i < len(segments); i += 2 {
			_, action, _ := strings.Cut(segments[i], ":")
			spoilt := slices.Replace(slices.Clone(segments), i, i+1, strings.TrimSuffix(url.PathEscape(bad)+":"+action, ":"))
			rest(strings.Join(spoilt, "/"), query, body())
		}
		for i := range input.Fields().Len() {
			rest(path, input.Fields().Get(i).JSONName()+"="+url.QueryEscape(bad), body())
		}
		rest(path, "orderBy="+url.QueryEscape(bad), body())
	}
	for _, bad := range badBodies {
		rest(path, query, bad)
	}
	for _, bad := range badFrames {
		if status, message := d.invoke(method, []byte(bad)); status == code.Code_OK || message == "" {
			t.Errorf("%s took the frame %q: %s", method, bad, status)
		}
	}
	return sent
}

func TestNoMalformedRequestGivesAServerErrorOverRESTOrGRPC(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		// Reading comes first, while there is little to read, and removing last, so that the others find things.
		stage := func(method string) int {
			return slices.IndexFunc([]string{"/Get", "/List", "/Wait", "Predict", "/Mutate", "/Merge", "/Up", "/Create", "/Deploy", "/"},
				func(part string) bool { return strings.Contains(strings.ReplaceAll(method, "Prediction", ""), part) })
		}
		fill, sent := d.furnish(), 0
		for _, method := range slices.SortedFunc(maps.Keys(roleCases), func(a, b string) int { return cmp.Or(stage(a)-stage(b), cmp.Compare(a, b)) }) {
			sent += d.tryMalformed(method, fill)
		}
		for _, collection := range []string{"endpoints", "models", "batchPredictionJobs", "operations"} {
			d.ok("GET "+collection+"?pageSize=1000", "") // what was accepted can be shown
		}
		if t.Logf("sent %d", sent); sent < 3000 {
			t.Error("too few requests were sent")
		}
	})
}

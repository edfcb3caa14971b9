package vertex

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// systemParameters are those that any of Google's APIs takes, with or without "$", and that change nothing here.
var systemParameters = []string{"alt", "prettyPrint", "fields", "quotaUser", "userProject", ".xgafv"}

func (c *call) serveREST(w http.ResponseWriter, r *http.Request) error {
	var path string
	c.version, path = cutVersion(r.URL.Path)
	rt, name, ok := findRoute(r.Method, path)
	if !ok || (c.version == anyVersion && !strings.HasPrefix(rt.method, "Operations/")) {
		return ebb.Errorf(ebb.NotFound, "Vertex AI's API has no route %.20s %.200q", r.Method, r.URL.Path)
	}
	method, ok := c.methods[rt.method]
	if !ok {
		return errUnimplemented(rt.method)
	}

	request := method.newRequest()
	if err := readBody(w, r, request.ProtoReflect(), rt.body); err != nil {
		return err
	}
	if err := c.readQuery(r.URL.RawQuery, request.ProtoReflect()); err != nil {
		return err
	}
	setName(request.ProtoReflect(), rt.field, name)

	reply, err := method.run(c, request)
	if err != nil {
		return err
	}
	body, err := protojson.MarshalOptions{Indent: "  ", Resolver: bothVersions{protoregistry.GlobalTypes}}.Marshal(reply)
	if err == nil {
		writeJSON(w, http.StatusOK, body)
	}
	return err
}

func readBody(w http.ResponseWriter, r *http.Request, request protoreflect.Message, field string) error {
	if field == "" {
		return nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return ebb.Errorf(ebb.InvalidArgument, "the body must be at most %d bytes and arrive without a pause: %v", maxBodyBytes, err)
	}
	if field != "*" {
		request = request.Mutable(fieldNamed(request.Descriptor(), field)).Message()
	}
	if err := unmarshalLeniently(body, request.Interface()); err != nil {
		return ebb.Errorf(ebb.InvalidArgument, "the body is not a valid %s: %.300v", request.Descriptor().Name(), err)
	}
	return nil
}

// readQuery sets the field that each parameter names, by way of its JSON form.
func (c *call) readQuery(raw string, request protoreflect.Message) error {
	query, err := ebb.ParseQuery(raw)
	if err != nil {
		return err
	}
	descriptor := request.Descriptor()
	for _, key := range slices.Sorted(maps.Keys(query)) {
		value := query.Get(key)
		switch field := fieldNamed(descriptor, key); {
		case field != nil && value == "", slices.Contains(systemParameters, strings.TrimPrefix(key, "$")):
		case field != nil && field.Name() == "read_mask" && value == "*": // which is the default, and which protobuf's JSON refuses
		case field != nil:
			text, _ := json.Marshal(value) // a string always encodes
			if field.Kind() == protoreflect.BoolKind && (value == "true" || value == "false") {
				text = []byte(value)
			}
			one := request.New().Interface()
			if err := unmarshalLeniently(fmt.Appendf(nil, "{%q: %s}", key, text), one); err != nil {
				return ebb.Invalid(key, "%.200v", err)
			}
			proto.Merge(request.Interface(), one)
		case (key == "orderBy" || key == "order_by") && fieldNamed(descriptor, "page_token") != nil:
			c.orderBy = value
		default:
			return ebb.Errorf(ebb.InvalidArgument, "%s has no parameter %.40q", descriptor.Name(), key)
		}
	}
	return nil
}

// setName sets a field such as "endpoint.name". What the path says wins over what the body repeats.
func setName(m protoreflect.Message, field, name string) {
	if outer, inner, ok := strings.Cut(field, "."); ok {
		m, field = m.Mutable(fieldNamed(m.Descriptor(), outer)).Message(), inner
	}
	m.Set(fieldNamed(m.Descriptor(), field), protoreflect.ValueOfString(name))
}

package vertex

import (
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
)

// version is a version of the API.
type version string

const (
	v1      version = "v1"
	v1beta1 version = "v1beta1"
	// anyVersion is that of a call to the operations service that does not say.
	anyVersion version = ""
)

const packagePrefix = "google.cloud.aiplatform."

// cutVersion splits a URL's path after its prefix. The rest is empty if the prefix is not the API's.
func cutVersion(path string) (version, string) {
	if rest, ok := strings.CutPrefix(path, "/v1/"); ok {
		return v1, rest
	}
	if rest, ok := strings.CutPrefix(path, "/v1beta1/"); ok {
		return v1beta1, rest
	}
	// Google's generated REST clients poll operations here.
	if rest, ok := strings.CutPrefix(path, "/ui/"); ok && strings.Contains(rest, "/operations") {
		return anyVersion, rest
	}
	return anyVersion, ""
}

// cutProcedure splits a gRPC path into its version and a name such as "EndpointService/GetEndpoint".
func cutProcedure(path string) (version, string) {
	for _, v := range []version{v1, v1beta1} {
		if method, ok := strings.CutPrefix(path, "/"+packagePrefix+string(v)+"."); ok {
			return v, method
		}
	}
	return anyVersion, strings.TrimPrefix(path, "/google.longrunning.")
}

// betaOnly lists the fields that Ebb fills in and v1 lacks. It takes them on v1 all the same, as Google's samples need.
var betaOnly = fieldsByMessage{
	"DeployedModel":           "enable_container_logging",
	"DedicatedResources":      "initial_replica_count scale_to_zero_spec flex_start",
	"AutoscalingMetricSpec":   "monitored_resource_labels",
	"BatchDedicatedResources": "spot",
}

// project removes from a reply what the version does not have.
func (v version) project(m protoreflect.Message) {
	if v != v1 {
		return
	}
	for field, value := range m.Range {
		if betaOnly.has(field) {
			m.Clear(field)
			continue
		}
		for _, inner := range messagesIn(field, value) {
			v.project(inner)
		}
	}
}

// pack wraps a message under the name that its type has in the version.
func (v version) pack(m proto.Message) (*anypb.Any, error) {
	v.project(m.ProtoReflect())
	packed, err := anypb.New(m)
	if err == nil {
		packed.TypeUrl = rename(packed.TypeUrl, v1beta1, v)
	}
	return packed, err
}

func rename(typeURL string, from, to version) string {
	return strings.Replace(typeURL, packagePrefix+string(from)+".", packagePrefix+string(to)+".", 1)
}

// bothVersions lets a message that was packed under its name in v1 be written as JSON.
type bothVersions struct{ *protoregistry.Types }

func (b bothVersions) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	return b.Types.FindMessageByURL(rename(url, v1, v1beta1))
}

// takeOrderBy removes and returns order_by, which only v1 has in its requests to list endpoints and models.
func takeOrderBy(request protoreflect.Message) string {
	const orderBy = 6
	unknown := request.GetUnknown()
	number, kind, n := protowire.ConsumeTag(unknown)
	if name := request.Descriptor().Name(); (name != "ListEndpointsRequest" && name != "ListModelsRequest") ||
		number != orderBy || kind != protowire.BytesType {
		return ""
	}
	order, m := protowire.ConsumeString(unknown[n:]) // whole, or the request would not have been decoded
	request.SetUnknown(unknown[n+m:])
	return order
}

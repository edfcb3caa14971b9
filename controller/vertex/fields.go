package vertex

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// fieldsByMessage lists, under each message's name, names of fields separated by spaces.
type fieldsByMessage map[protoreflect.Name]string

func (f fieldsByMessage) has(field protoreflect.FieldDescriptor) bool {
	return slices.Contains(strings.Fields(f[field.ContainingMessage().Name()]), string(field.Name()))
}

// supported lists the fields that a caller may set, for each message that has others. Being a list of what is
// allowed, it also refuses whatever a later release of the API adds.
var supported = fieldsByMessage{
	"Endpoint": "display_name description labels etag traffic_split dedicated_endpoint_enabled client_connection_config",
	"DeployedModel": "id model display_name dedicated_resources automatic_resources " +
		"enable_container_logging disable_container_logging disable_explanations",
	"DedicatedResources": "machine_spec min_replica_count max_replica_count required_replica_count initial_replica_count " +
		"autoscaling_metric_specs spot flex_start scale_to_zero_spec",
	"MachineSpec": "machine_type accelerator_type accelerator_count tpu_topology reservation_affinity",

	// Its service account is only for reading the artifacts during the upload, which Ebb does not do.
	"UploadModelRequest": "parent parent_model model_id model service_account",
	// The last three only describe a model to people, and are not kept.
	"Model": "name display_name description labels etag version_aliases version_description container_spec artifact_uri " +
		"predict_schemata metadata_schema_uri metadata",
	"ModelContainerSpec": "image_uri command args env ports predict_route health_route invoke_route_prefix deployment_timeout " +
		"shared_memory_size_mb startup_probe health_probe liveness_probe",
	"HttpGetAction":   "path port scheme",
	"TcpSocketAction": "port",

	"BatchPredictionJob": "display_name labels model model_parameters input_config instance_config output_config " +
		"dedicated_resources manual_batch_tuning_parameters",
	"InputConfig":             "instances_format gcs_source",
	"OutputConfig":            "predictions_format gcs_destination",
	"BatchDedicatedResources": "machine_spec starting_replica_count max_replica_count spot",
}

// refuseUnsupported names each field that is set and that Ebb would otherwise drop.
func refuseUnsupported(m protoreflect.Message) (broken ebb.Violations) {
	if number, _, n := protowire.ConsumeTag(m.GetUnknown()); n > 0 {
		broken.Add(fmt.Sprintf("field %d", number), "is newer than this release of Ebb; leave it unset")
	}
	_, restricted := supported[m.Descriptor().Name()]
	for field, value := range m.Range {
		switch {
		case isOutputOnly(field):
		case restricted && !supported.has(field):
			if !isBlank(field, value) {
				broken.Add(string(field.Name()), lacking)
			}
		default:
			for _, inner := range messagesIn(field, value) {
				broken.Nest(string(field.Name()), refuseUnsupported(inner))
			}
		}
	}
	slices.SortFunc(broken, func(a, b ebb.Violation) int { return cmp.Compare(a.Field, b.Field) }) // Range has no order
	return broken
}

const lacking = "is not supported by Ebb; leave it unset"

func isOutputOnly(field protoreflect.FieldDescriptor) bool {
	behaviours, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	return slices.Contains(behaviours, annotations.FieldBehavior_OUTPUT_ONLY)
}

// isBlank reports whether a value is a message with nothing in it, as clients send for a feature that is off.
func isBlank(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	if field.Message() == nil || field.IsList() || field.IsMap() {
		return false
	}
	for inner, value := range value.Message().Range {
		if !isBlank(inner, value) {
			return false
		}
	}
	return true
}

// messagesIn returns the messages of Vertex AI's own that a field holds.
func messagesIn(field protoreflect.FieldDescriptor, value protoreflect.Value) (messages []protoreflect.Message) {
	switch {
	case field.Message() == nil || field.IsMap() || !strings.HasPrefix(string(field.Message().FullName()), packagePrefix):
		return nil
	case !field.IsList():
		return []protoreflect.Message{value.Message()}
	}
	for i := range value.List().Len() {
		messages = append(messages, value.List().Get(i).Message())
	}
	return messages
}

// fieldNamed finds a field by its name in either casing. It returns nil if there is none.
func fieldNamed(m protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := m.Fields().ByJSONName(name); field != nil {
		return field
	}
	return m.Fields().ByName(protoreflect.Name(name))
}

// lookUpMask returns the entry of the table for each path in a mask. A path for something that Ebb lacks is passed
// over if the patch leaves it unset, as that is how it is already.
func lookUpMask[T any](mask *fieldmaskpb.FieldMask, patch proto.Message, table map[string]T) (entries []T, err error) {
	if len(mask.GetPaths()) == 0 {
		return nil, ebb.Invalid("update_mask", "is required: list the fields to change")
	}
	m := patch.ProtoReflect()
	for _, path := range mask.Paths {
		entry, ok := table[path]
		switch field := fieldNamed(m.Descriptor(), path); {
		case ok:
			entries = append(entries, entry)
		case field == nil || supported.has(field) || isOutputOnly(field):
			return nil, ebb.Invalid("update_mask", "%.80q cannot be changed; these can: %s", path, strings.Join(slices.Sorted(maps.Keys(table)), ", "))
		case m.Has(field) && !isBlank(field, m.Get(field)):
			return nil, ebb.Invalid(path, lacking)
		}
	}
	return entries, nil
}

package provider_test

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/stored"
	"github.com/ebb-serving/terraform-provider-ebb/provider"
)

const stateFixture = "terraform-state.json"

// storedResource is what Terraform keeps of a resource, and hands to the next release of the provider.
type storedResource struct {
	Type          string          `json:"type"`
	SchemaVersion int64           `json:"schema_version"`
	Attributes    json.RawMessage `json:"attributes"`
}

func serverWithSchemas(t *testing.T) (tfprotov6.ProviderServer, map[string]*tfprotov6.Schema) {
	t.Helper()
	server := providerserver.NewProtocol6(provider.New("test")())()
	return server, rigtest.Must(server.GetProviderSchema(t.Context(), new(tfprotov6.GetProviderSchemaRequest)))(t).ResourceSchemas
}

// It sets every attribute, which no configuration can: many exclude each other.
func TestWriteFixtureState(t *testing.T) {
	release := stored.New(t)
	_, schemas := serverWithSchemas(t)
	var state []storedResource
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		attributes := specimenOf(schemas[name].ValueType()).(map[string]any)
		for _, a := range schemas[name].Block.Attributes {
			if a.WriteOnly {
				attributes[a.Name] = nil
			}
		}
		state = append(state, storedResource{name, schemas[name].Version, rigtest.Must(json.Marshal(attributes))(t)})
	}
	release.Write(t, stateFixture, append(rigtest.Must(json.MarshalIndent(state, "", " "))(t), '\n'))
}

func specimenOf(of tftypes.Type) any {
	switch of := of.(type) {
	case tftypes.Object:
		fields := map[string]any{}
		for name, field := range of.AttributeTypes {
			fields[name] = specimenOf(field)
		}
		return fields
	case tftypes.Map:
		return map[string]any{"key": specimenOf(of.ElementType)}
	case tftypes.List:
		return []any{specimenOf(of.ElementType)}
	case tftypes.Set:
		return []any{specimenOf(of.ElementType)}
	}
	return map[string]any{tftypes.String.String(): "text", tftypes.Number.String(): 7, tftypes.Bool.String(): true}[of.String()]
}

// The framework drops, without a word, any attribute that the schema no longer has.
func TestEveryReleasesStateLosesNoAttribute(t *testing.T) {
	server, schemas := serverWithSchemas(t)
	stored.Each(t, func(t *testing.T, release stored.Release) {
		var state []storedResource
		rigtest.Must(0, json.Unmarshal(release.Read(t, stateFixture), &state))(t)
		for _, r := range state {
			reply := rigtest.Must(server.UpgradeResourceState(t.Context(), &tfprotov6.UpgradeResourceStateRequest{
				TypeName: r.Type, Version: r.SchemaVersion, RawState: &tfprotov6.RawState{JSON: r.Attributes},
			}))(t)
			if len(reply.Diagnostics) > 0 {
				t.Fatalf("%s: %+v", r.Type, reply.Diagnostics[0])
			}
			upgraded := rigtest.Must(reply.UpgradedState.Unmarshal(schemas[r.Type].ValueType()))(t)
			stored.Keeps(t, r.Type, r.Attributes, rigtest.Must(json.Marshal(stateValue{upgraded}))(t))
		}
	})
}

// stateValue is written as in a state file.
type stateValue struct{ tftypes.Value }

func (v stateValue) MarshalJSON() ([]byte, error) {
	var (
		fields map[string]tftypes.Value
		items  []tftypes.Value
		text   string
		number big.Float
		truth  bool
	)
	switch {
	case v.IsNull():
		return []byte("null"), nil
	case v.As(&fields) == nil:
		object := map[string]stateValue{}
		for name, field := range fields {
			object[name] = stateValue{field}
		}
		return json.Marshal(object)
	case v.As(&items) == nil:
		list := []stateValue{}
		for _, item := range items {
			list = append(list, stateValue{item})
		}
		return json.Marshal(list)
	case v.As(&text) == nil:
		return json.Marshal(text)
	case v.As(&truth) == nil:
		return json.Marshal(truth)
	}
	err := v.As(&number)
	return number.Append(nil, 'f', -1), err
}

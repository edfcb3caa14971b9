package rows

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// field is a member of a JSON object, or a cell of CSV.
type field struct {
	name              string
	quotedName, value json.RawMessage
}

// shape applies an ebb.InstanceConfig.
type shape struct {
	ebb.InstanceConfig
	place map[string]int // in IncludedFields
}

func newShape(config ebb.InstanceConfig) shape {
	s := shape{config, map[string]int{}}
	for i, name := range config.IncludedFields {
		s.place[name] = i
	}
	return s
}

// sends reports whether the model gets a field.
func (s shape) sends(name string) bool {
	if len(s.IncludedFields) > 0 {
		_, included := s.place[name]
		return included
	}
	return (s.KeyField == "" || name != s.KeyField) && !slices.Contains(s.ExcludedFields, name)
}

func (s shape) apply(fields []field) (instance, key json.RawMessage, err error) {
	sent := make([]field, len(s.IncludedFields), len(fields)+len(s.IncludedFields))
	for _, f := range fields {
		switch i, included := s.place[f.name]; {
		case s.KeyField != "" && f.name == s.KeyField:
			key = f.value
		case included:
			sent[i] = f
		case s.sends(f.name):
			sent = append(sent, f)
		}
	}
	if s.KeyField != "" && key == nil {
		return nil, nil, fmt.Errorf("the row has no field %q, which is the key_field", s.KeyField)
	}
	for i, name := range s.IncludedFields {
		if sent[i].value == nil {
			return nil, key, fmt.Errorf("the row has no field %q, which is one of included_fields", name)
		}
	}
	return s.join(sent), key, nil
}

func (s shape) join(fields []field) json.RawMessage {
	brackets := "{}"
	if s.Type == ebb.InstanceArray {
		brackets = "[]"
	}
	out := append(make([]byte, 0, 128), brackets[0])
	for i, f := range fields {
		if i > 0 {
			out = append(out, ',')
		}
		if s.Type != ebb.InstanceArray {
			out = append(append(out, f.quotedName...), ':')
		}
		out = append(out, f.value...)
	}
	return append(out, brackets[1])
}

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// splitObject returns the members of a valid, compact JSON value in their order.
func splitObject(value json.RawMessage) (fields []field, err error) {
	if value[0] != '{' {
		return nil, errors.New("the line is not a JSON object, which instance_config needs")
	}
	for name, member := range gjson.ParseBytes(value).ForEach {
		if len(fields) == ebb.MaxRowFields {
			return nil, errTooWide
		}
		fields = append(fields, field{name.Str, json.RawMessage(name.Raw), json.RawMessage(member.Raw)})
	}
	return fields, nil
}

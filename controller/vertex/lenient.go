package vertex

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/jsonc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// maxRespelledDepth is below every mask, duration and accelerator that Ebb reads. Each level is one more pass over the text.
const maxRespelledDepth = 6

// unmarshalLeniently takes what Google's servers take, and its pages print, beyond protobuf's JSON: comments, trailing
// commas, a mask in snake_case, and a mask or duration written as an object. It also takes what Ebb's own API does:
// a duration such as "5m", and an accelerator such as "nvidia-l4". An unknown field is still refused.
func unmarshalLeniently(text []byte, m proto.Message) error {
	text = jsonc.ToJSON(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("line %d: %w", bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))+1, err)
		}
		return err
	}
	if err := protojson.Unmarshal([]byte(respell(gjson.ParseBytes(text), m.ProtoReflect().Descriptor(), 0)), m); err != nil {
		// Its position is one in the respelled text.
		_, cause, _ := strings.Cut(err.Error(), "): ")
		return errors.New(cmp.Or(cause, err.Error()))
	}
	return nil
}

// respell returns a value with its masks, durations and accelerators in their standard form. What is wrong stays as it is.
func respell(value gjson.Result, message protoreflect.MessageDescriptor, depth int) string {
	switch name := message.FullName(); {
	case name == "google.protobuf.FieldMask":
		return respellMask(value)
	case name == "google.protobuf.Duration":
		return respellDuration(value)
	case !value.IsObject() || name.Parent() == "google.protobuf" || depth > maxRespelledDepth:
		return value.Raw
	}
	var members []string
	value.ForEach(func(key, member gjson.Result) bool {
		text := member.Raw
		if field := fieldNamed(message, key.Str); field != nil && field.Message() != nil && !field.IsMap() {
			text = respell(member, field.Message(), depth+1)
		} else if field != nil && field.Name() == "accelerator_type" && member.Type == gjson.String && field.Enum() != nil {
			text = quote(ebb.AcceleratorName(member.Str))
		}
		members = append(members, key.Raw+":"+text)
		return true
	})
	return "{" + strings.Join(members, ",") + "}"
}

func respellMask(value gjson.Result) string {
	var mask struct{ Paths []string }
	if value.Type == gjson.String {
		mask.Paths = []string{value.Str}
	} else if !decodeObject(value, &mask) {
		return value.Raw
	}
	words := strings.Split(strings.ReplaceAll(strings.Join(mask.Paths, ","), " ", ""), "_")
	for i, word := range words[1:] {
		if word != "" {
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return quote(strings.Join(words, ""))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

func respellDuration(value gjson.Result) string {
	if parsed, err := time.ParseDuration(value.Str); err == nil {
		text, _ := protojson.Marshal(durationpb.New(parsed)) // every time.Duration is in range
		return string(text)
	}
	d := struct {
		Seconds json.Number // which may be quoted
		Nanos   uint32
	}{Seconds: "0"}
	if !decodeObject(value, &d) || d.Nanos >= 1e9 {
		return value.Raw
	}
	return fmt.Sprintf(`"%s.%09ds"`, d.Seconds, d.Nanos)
}

func decodeObject[T any](value gjson.Result, into *T) bool {
	decoder := json.NewDecoder(strings.NewReader(value.Raw))
	decoder.DisallowUnknownFields()
	return value.IsObject() && decoder.Decode(into) == nil
}

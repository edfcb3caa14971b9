package gateway

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const jsonType = "application/json"

// checkEnvelope accepts a JSON object that has a list of instances.
func checkEnvelope(body []byte) error {
	const example = `the body of :predict must be JSON such as {"instances": […]}`
	if !isObject(body) || !isJSON(body) {
		return ebb.Errorf(ebb.InvalidArgument, example+", and this is not a JSON object; use :rawPredict for anything else")
	}
	if !opensWith(body, "{", `"instances"`, ":", "[") && !gjson.GetBytes(body, "instances").IsArray() {
		return ebb.Errorf(ebb.InvalidArgument, example+", and this has no list of instances; use :rawPredict for anything else")
	}
	return nil
}

// isJSON prefers gjson, which is three times as fast but recurses: a body that could nest deeply enough to exhaust
// the stack goes to the standard library.
func isJSON(text []byte) bool {
	const deep = 64 << 10
	if len(text) > deep && bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > deep {
		return json.Valid(text)
	}
	return gjson.ValidBytes(text)
}

func isObject(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) >= 2 && text[0] == '{' && text[len(text)-1] == '}'
}

// opensWith reports whether text starts with these tokens, which spares the usual body a scan to its end.
func opensWith(text []byte, tokens ...string) bool {
	for _, token := range tokens {
		text = bytes.TrimSpace(text)
		if len(text) < len(token) || string(text[:len(token)]) != token {
			return false
		}
		text = text[len(token):]
	}
	return true
}

// isStream reports whether a Content-Type is that of a series of messages, which is never one :predict reply.
func isStream(contentType []byte) bool {
	has := func(word string) bool { return bytes.Contains(contentType, []byte(word)) }
	return string(contentType) != jsonType && (has("event-stream") || has("ndjson") || has("jsonl"))
}

// stamp is what Vertex AI adds to a reply to say who answered.
type stamp struct {
	endpoint, deployment, model, version []string // header values
	fields                               []byte   // the end of a JSON object
}

var stampFields = []string{"deployedModelId", "model", "modelVersionId", "modelDisplayName"}

func newStamp(deployment ebb.Name, r Replica) stamp {
	model, version := string(r.Model.Base()), r.Model.Version()
	s := stamp{endpoint: []string{deployment.Parent().ID()}, deployment: []string{deployment.ID()}, model: []string{model}, version: []string{version}}
	for i, value := range []string{deployment.ID(), model, version, r.ModelName} {
		quoted, _ := json.Marshal(value) // a string always encodes
		s.fields = slices.Concat(s.fields, []byte(`"`+stampFields[i]+`":`), quoted, []byte(","))
	}
	s.fields[len(s.fields)-1] = '}'
	return s
}

func (s *stamp) setHeaders(h http.Header) {
	h["X-Vertex-Ai-Endpoint-Id"] = s.endpoint
	h["X-Vertex-Ai-Deployed-Model-Id"] = s.deployment
	h["X-Vertex-Ai-Model"] = s.model
	h["X-Vertex-Ai-Model-Version-Id"] = s.version
}

// addFields splices the stamp into a reply that is a JSON object, and leaves any other as it is.
func (s *stamp) addFields(reply *buffer) {
	if !isObject(reply.bytes()) {
		return
	}
	open := dropStampFields(reply.bytes())
	open = bytes.TrimSpace(open[:bytes.LastIndexByte(open, '}')])
	reply.replace(open)
	end := reply.room(1 + len(s.fields))[:0]
	if len(open) > len("{") {
		end = append(end, ',')
	}
	reply.extend(len(append(end, s.fields...)))
}

// dropStampFields removes the model's own fields of the stamp's names, because strict parsers refuse a name twice.
// The other fields keep their bytes.
func dropStampFields(object []byte) []byte {
	if !bytes.Contains(object, []byte(`odel`)) && !bytes.Contains(object, []byte(`\u006`)) { // which each of the names has, or escapes
		return object
	}
	kept, dropped := []byte("{"), false
	gjson.ParseBytes(object).ForEach(func(name, value gjson.Result) bool {
		if slices.Contains(stampFields, name.Str) {
			dropped = true
		} else {
			kept = append(append(append(append(kept, name.Raw...), ':'), value.Raw...), ',')
		}
		return true
	})
	if !dropped || !json.Valid(object) { // or what follows a flaw would be lost
		return object
	}
	return append(bytes.TrimSuffix(kept, []byte(",")), '}')
}

package gateway

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func addBodies(f *testing.F) {
	for _, body := range []string{
		"", "{}", " {\n} ", "[]", `{"instances": [1.10]}`, `{"instances": [1}`, `{"instances": 1}`, `{"\u0069nstances": []}`, `{"Instances": []}`,
		`{"a": {"instances": []}}`, `{"model": 1, "a": "\"model\"}"}`, `{"m\u006fdel": 1}`, `{"model": 1} {}`, "\u00a0{}", `{"instances": [-]}`,
	} {
		f.Add([]byte(body))
	}
}

// members reads a JSON object with the standard library, and keeps the names that occur twice.
func members(object []byte) (all map[string][]string, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid(object) {
		return nil, false
	}
	for all = map[string][]string{}; decoder.More(); {
		var value json.RawMessage
		name, _ := decoder.Token()
		_ = decoder.Decode(&value) // it is valid
		all[name.(string)] = append(all[name.(string)], string(value))
	}
	return all, true
}

func FuzzEnvelopeIsAnObjectWithAListOfInstances(f *testing.F) {
	addBodies(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		if bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) >= 10_000 {
			t.Skip("it may be too deep for the standard library")
		}
		all, _ := members(body)
		want := len(all["instances"]) > 0 && all["instances"][0][0] == '['
		if err := checkEnvelope(body); (err == nil) != want || err != nil && ebb.CodeOf(err) != ebb.InvalidArgument {
			t.Errorf("got %v, want it accepted: %t", err, want)
		}
	})
}

func FuzzStampIsAddedOnceAndChangesNoOtherField(f *testing.F) {
	addBodies(f)
	s := newStamp("projects/p/locations/l/endpoints/e/deployedModels/1", Replica{Model: "projects/p/locations/l/models/m@1", ModelName: "m"})
	stamped, _ := members(append([]byte("{"), s.fields...))
	f.Fuzz(func(t *testing.T, body []byte) {
		var reply buffer
		reply.extend(copy(reply.room(len(body)+1), body))
		s.addFields(&reply)
		want, isObject := members(body)
		if !isObject {
			if json.Valid(body) && !bytes.Equal(reply.bytes(), body) {
				t.Errorf("it has become %q", reply.bytes())
			}
			return
		}
		maps.Copy(want, stamped)
		if got, _ := members(reply.bytes()); !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("it has become %q", reply.bytes())
		}
	})
}

func FuzzInvokeRouteStaysOnItsEndpointAndInOneRequestLine(f *testing.F) {
	for _, rest := range []string{
		":predict", "/invoke/", "/invoke/a%2Fb?c=%0d%0a d", "/invoke/%2e%2e/x", `/invoke/a\..`, "/invoke//x", "/deployedModels/1/invoke/é", "%2Finvoke%2Fa%20b",
		"/deployedModels/../invoke/x", "/x/invoke/y", "/invoke/a/invoke/b#c", "/invoke/*", "/invoke%2F",
	} {
		f.Add("e" + rest)
	}
	const endpoints = "projects/p/locations/l/endpoints/"
	f.Fuzz(func(t *testing.T, rest string) {
		u, err := url.ParseRequestURI("/v1/" + endpoints + rest)
		if err != nil {
			t.Skip("net/http's server refuses it")
		}
		path, _ := cutVersion(u.Path)
		found, err := parseRoute(&http.Request{Method: http.MethodPost, URL: u}, path, false)
		if err != nil || found.family != invokeRoutes {
			return
		}
		if found.endpoint.Parent() != "projects/p/locations/l" || found.deployment != "" && !strings.HasPrefix(string(found.deployment), string(found.endpoint)+"/") {
			t.Errorf("it leads to %q on %q", found.deployment, found.endpoint)
		}
		target, err := url.ParseRequestURI(found.path)
		if _, asked, _ := strings.Cut(path[len(found.endpoint):], "/invoke/"); err != nil || target.Path != "/"+asked || strings.ContainsAny(found.path, " \r\n") {
			t.Fatalf("the replica is asked for %q: %v", found.path, err)
		}
		if slices.Contains(strings.Split(target.Path, "/"), "..") {
			t.Errorf("%q climbs", found.path)
		}
	})
}

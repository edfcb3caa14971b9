package vertex

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// route is the REST form of a method, as Google's annotations give it.
type route struct {
	method   string   // such as "EndpointService/GetEndpoint"
	verb     string   // of HTTP
	segments []string // of the path after the version; "*" is any
	action   string   // what follows ":"
	// field takes the first length segments.
	field  string
	length int
	body   string // the field that the body fills: "*" for all, "" for none
}

// newRoute reads a template such as "/v1beta1/{parent=projects/*/locations/*}/models:upload". It returns false for
// the few of another form, which are outside any project.
func newRoute(method, verb, template, body string) (route, bool) {
	rt := route{method: method, verb: verb, body: body}
	variable, rest, _ := strings.Cut(strings.TrimPrefix(template, "/v1beta1/{"), "}")
	field, name, _ := strings.Cut(variable, "=")
	rest, rt.action, _ = strings.Cut(rest, ":")
	rt.field, rt.length, rt.segments = field, strings.Count(name, "/")+1, strings.Split(name+rest, "/")
	return rt, strings.HasPrefix(name, "projects/")
}

// routes has every method of the API, so that one that Ebb lacks is told apart from a wrong URL. It is made at first
// use, because reading the descriptors takes longer than the rest of a start.
var routes = sync.OnceValue(func() (all []route) {
	add := func(method, verb, template, body string) {
		if rt, ok := newRoute(method, verb, template, body); ok {
			all = append(all, rt)
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage(packagePrefix+protoreflect.FullName(v1beta1), func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				m := methods.Get(j)
				first, _ := proto.GetExtension(m.Options(), annotations.E_Http).(*annotations.HttpRule)
				for _, rule := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
					for verb, template := range map[string]string{
						http.MethodGet: rule.GetGet(), http.MethodPost: rule.GetPost(), http.MethodPatch: rule.GetPatch(), http.MethodDelete: rule.GetDelete(),
					} {
						add(string(m.Parent().Name()+"/"+m.Name()), verb, template, rule.GetBody())
					}
				}
			}
		}
		return true
	})

	// Google's pages use PATCH, and its clients POST.
	const location = "projects/*/locations/*"
	add("EndpointService/MutateDeployedModel", http.MethodPatch, "/v1beta1/{endpoint="+location+"/endpoints/*}:mutateDeployedModel", "*")
	// The services that Google mixes in have no annotations for this API.
	add("Locations/ListLocations", http.MethodGet, "/v1beta1/{name=projects/*}/locations", "")
	add("Locations/GetLocation", http.MethodGet, "/v1beta1/{name="+location+"}", "")
	for _, action := range []string{"getIamPolicy", "setIamPolicy", "testIamPermissions"} {
		add("IAMPolicy/"+action, http.MethodPost, "/v1beta1/{resource="+location+"/*/*}:"+action, "*")
	}
	for _, parent := range []string{location, location + "/*/*"} {
		one := "/v1beta1/{name=" + parent + "/operations/*}"
		add("Operations/ListOperations", http.MethodGet, "/v1beta1/{name="+parent+"}/operations", "")
		add("Operations/GetOperation", http.MethodGet, one, "")
		add("Operations/DeleteOperation", http.MethodDelete, one, "")
		add("Operations/CancelOperation", http.MethodPost, one+":cancel", "*")
		add("Operations/WaitOperation", http.MethodPost, one+":wait", "*")
	}
	return all
})

// findRoute takes a path without its version, and also returns the name in it.
func findRoute(verb, path string) (_ route, name string, ok bool) {
	path, action, _ := strings.Cut(path, ":")
	segments := strings.Split(path, "/")
	for _, rt := range routes() {
		if rt.verb == verb && rt.action == action && slices.EqualFunc(rt.segments, segments, func(want, got string) bool { return want == got || want == "*" }) {
			return rt, strings.Join(segments[:rt.length], "/"), true
		}
	}
	return route{}, "", false
}

package gcetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
)

const (
	pageSize = 2 // far below Google's, so that a caller who ignores pages is found out
	maxWait  = 2 * time.Minute
)

// request is a call as its handler sees it.
type request struct {
	*http.Request
	zone, name string
	body       []byte
	fault      Fault // set only if the handler must put it in an operation
}

// handler answers with JSON, or with a Fault.
type handler func(request) ([]byte, Fault)

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	route := func(method, verb, path string, h handler) {
		mux.HandleFunc(verb+" /compute/v1/projects/{project}/"+path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, method, h) })
	}
	route(Insert, "POST", "zones/{zone}/instances", s.locked(s.insert))
	route(List, "GET", "zones/{zone}/instances", s.locked(s.list))
	route(Get, "GET", "zones/{zone}/instances/{name}", s.onVM(func(_ request, v *vm) ([]byte, Fault) { return encode(v.Instance) }))
	route(Delete, "DELETE", "zones/{zone}/instances/{name}", s.onVM(s.delete))
	route(Console, "GET", "zones/{zone}/instances/{name}/serialPort", s.onVM(readConsole))
	route(GetOperation, "GET", "zones/{zone}/operations/{name}", s.locked(s.operation))
	route(Wait, "POST", "zones/{zone}/operations/{name}/wait", s.wait)
	route(GetTemplate, "GET", "global/instanceTemplates/{name}", s.locked(s.template))
	route(GetRegionTemplate, "GET", "regions/{region}/instanceTemplates/{name}", s.locked(s.template))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.t.Errorf("unexpected call: %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusNotImplemented)
	})
	return mux
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, method string, h handler) {
	if r.Header.Get("Authorization") != "" {
		s.t.Errorf("%s was sent credentials", method)
	}
	req := request{Request: r, zone: r.PathValue("zone"), name: r.PathValue("name")}
	if r.Body != nil {
		req.body, _ = io.ReadAll(r.Body) // half a body is refused as bad JSON
	}
	call := Call{method, req.zone}
	var intercept func(Call) Fault
	s.change(func() { intercept = s.conditions.Intercept })
	var fault Fault
	if intercept != nil {
		fault = intercept(call)
	}

	var reply []byte
	switch project := r.PathValue("project"); {
	case project != Project:
		fault = missing("projects/" + project)
	case fault.Status == 0 || fault.InOperation:
		req.fault = fault
		reply, fault = h(req)
	case fault.AfterAll:
		h(req)
	}
	status := cmp.Or(fault.Status, http.StatusOK)
	if fault.Status != 0 {
		reply = fault.body()
	}
	s.change(func() {
		s.exchanges = append(s.exchanges, Exchange{call, r.Method, r.URL.RequestURI(), req.body, reply, status})
	})
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(reply)
}

func (f Fault) message() string { return cmp.Or(f.Message, http.StatusText(f.Status)) }

func (f Fault) body() []byte {
	type failure struct {
		Code    int                   `json:"code"`
		Message string                `json:"message"`
		Errors  []googleapi.ErrorItem `json:"errors"`
	}
	body, _ := encode(map[string]failure{
		"error": {f.Status, f.message(), []googleapi.ErrorItem{{Reason: cmp.Or(f.Reason, "backendError"), Message: f.message()}}},
	})
	return body
}

func missing(resource string) Fault {
	return Fault{Status: http.StatusNotFound, Reason: "notFound", Message: fmt.Sprintf("The resource '%s' was not found", resource)}
}

func invalid(format string, args ...any) Fault {
	return Fault{Status: http.StatusBadRequest, Reason: "invalid", Message: fmt.Sprintf(format, args...)}
}

func encode[T any](value T) ([]byte, Fault) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, Fault{Status: http.StatusInternalServerError, Message: err.Error()}
	}
	return data, Fault{}
}

func (r request) resource() string { return strings.TrimPrefix(r.URL.Path, "/compute/v1/") }

func (s *Server) locked(h handler) handler {
	return func(r request) (reply []byte, fault Fault) {
		s.change(func() { reply, fault = h(r) })
		return reply, fault
	}
}

func (s *Server) onVM(h func(request, *vm) ([]byte, Fault)) handler {
	return s.locked(func(r request) ([]byte, Fault) {
		if v := s.vms[r.zone+"/"+r.name]; v != nil && s.visible(v) {
			return h(r, v)
		}
		return nil, missing(r.resource())
	})
}

func (s *Server) visible(v *vm) bool { return !s.conditions.Unlisted || v.Status != staging }

func (s *Server) insert(r request) ([]byte, Fault) {
	id := r.URL.Query().Get("requestId")
	if earlier := s.requests[id]; earlier != nil {
		return encode(earlier.Operation)
	}
	instance, fault := s.decode(r)
	if fault.Status != 0 {
		return nil, fault
	}
	if s.vms[r.zone+"/"+instance.Name] != nil {
		return nil, Fault{Status: http.StatusConflict, Reason: "alreadyExists", Message: "The resource '" + instance.Name + "' already exists"}
	}
	op := s.newOperation("insert", r.zone, instance.Name, r.fault)
	if op.ClientOperationId = id; id != "" {
		s.requests[id] = op
	}
	accepted := op.Operation
	if r.fault.InOperation && !r.fault.AfterAll {
		op.finish()
		return encode(accepted)
	}
	var wait time.Duration
	if params := instance.Params; params != nil && params.RequestValidForDuration != nil {
		wait = durationOf(params.RequestValidForDuration)
	}
	instance.Kind, instance.Zone, instance.Params, instance.CreationTimestamp = "compute#instance", link(r.zone), nil, s.now().Format(time.RFC3339)
	s.admit(&vm{Instance: instance, zone: r.zone, create: op}, wait)
	return encode(accepted)
}

func (s *Server) delete(r request, v *vm) ([]byte, Fault) {
	op := s.newOperation("delete", r.zone, r.name, r.fault)
	accepted := op.Operation
	if r.fault.InOperation && !r.fault.AfterAll {
		op.finish()
	} else {
		s.remove(v, op)
	}
	return encode(accepted)
}

var labelFilter = regexp.MustCompile(`^labels\.([a-z][-_a-z0-9]*) = "([-_a-z0-9]*)"$`)

func (s *Server) list(r request) ([]byte, Fault) {
	query := r.URL.Query()
	filter := labelFilter.FindStringSubmatch(query.Get("filter"))
	if filter == nil && query.Has("filter") {
		return nil, invalid("Invalid list filter expression.")
	}
	page := compute.InstanceList{Kind: "compute#instanceList"}
	for _, key := range slices.Sorted(maps.Keys(s.vms)) {
		v := s.vms[key]
		if v.zone != r.zone || !s.visible(v) || v.Name < query.Get("pageToken") || (filter != nil && v.Labels[filter[1]] != filter[2]) {
			continue
		}
		if len(page.Items) == pageSize {
			page.NextPageToken = v.Name
			break
		}
		page.Items = append(page.Items, &v.Instance)
	}
	return encode(page)
}

func readConsole(r request, v *vm) ([]byte, Fault) {
	if v.Status != running || v.console == nil {
		return nil, Fault{Status: http.StatusBadRequest, Reason: "resourceNotReady", Message: "The resource '" + v.Name + "' is not ready"}
	}
	text := v.console()
	start, _ := strconv.Atoi(r.URL.Query().Get("start")) // none is zero
	if start < 0 {
		start += len(text)
	}
	start = min(max(start, 0), len(text))
	return encode(compute.SerialPortOutput{Kind: "compute#serialPortOutput", Contents: text[start:], Start: int64(start), Next: int64(len(text))})
}

func (s *Server) operation(r request) ([]byte, Fault) {
	if op := s.operations[r.name]; op != nil && op.Zone == link(r.zone) {
		return encode(op.Operation)
	}
	return nil, missing(r.resource())
}

func (s *Server) wait(r request) ([]byte, Fault) {
	var op *operation
	s.change(func() { op = s.operations[r.name] })
	if op != nil {
		select {
		case <-op.done:
		case <-time.After(maxWait):
		case <-r.Context().Done():
		}
	}
	return s.locked(s.operation)(r)
}

func (s *Server) template(r request) ([]byte, Fault) {
	if properties := s.conditions.Templates[r.resource()]; properties != nil {
		return encode(compute.InstanceTemplate{Kind: "compute#instanceTemplate", Name: r.name, Properties: properties})
	}
	return nil, missing(r.resource())
}

// Package gcetest is a stateful fake of the Compute Engine API, for Google's own client.
//
//	cloud := gcetest.Start(t)
//	controller := rigtest.StartWithEnv(t, cloud.Env(), ...)
//	// Declare a pool with gcetest.Pool(), deploy to it, then look at cloud.VMs().
package gcetest

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// What a Server has. It takes any other zone and image too.
const (
	Project = "acme"
	ZoneA   = "us-central1-a"
	ZoneB   = "us-central1-b"
	Image   = "projects/acme/global/images/family/serving"
)

// Pool returns the settings of a pool in both zones.
func Pool() *ebb.ComputeEnginePool {
	return &ebb.ComputeEnginePool{Project: Project, Zones: []string{ZoneA, ZoneB}, Image: Image}
}

// Conditions are what a test can change about the cloud.
type Conditions struct {
	// OutOfStock lists zones. A flex-start VM queues in one until it has stock, or its request runs out.
	OutOfStock []string
	Quota      *int // the most VMs in the project; nil is no limit
	// Reservations has the size of each, by ZONE/NAME. A reserved VM needs no stock.
	Reservations map[string]int
	// Templates has each by its path, from "projects/" on.
	Templates map[string]*compute.InstanceProperties

	CreateTime time.Duration // from having capacity to running
	Unlisted   bool          // a VM cannot be seen until it runs
	GuestEnv   []string      // added to the environment of the startup script, each as NAME=value

	// Intercept sees each call before it takes effect, and may block.
	Intercept func(Call) Fault
}

// Call is one call to the API.
type Call struct {
	Method string // as in Google's definition, without "compute.": "instances.insert"
	Zone   string
}

// The methods that a Server has.
const (
	Insert            = "instances.insert"
	Get               = "instances.get"
	List              = "instances.list"
	Delete            = "instances.delete"
	Console           = "instances.getSerialPortOutput"
	Wait              = "zoneOperations.wait"
	GetOperation      = "zoneOperations.get"
	GetTemplate       = "instanceTemplates.get"
	GetRegionTemplate = "regionInstanceTemplates.get"
)

// Fault is how a call fails. The zero value is not at all.
type Fault struct {
	Status          int
	Reason, Message string // as Google would word it; both have defaults
	// InOperation lets an insert or delete be accepted, and fails its operation with Reason as the code.
	InOperation bool
	// AfterAll has the call take effect although it is said to have failed.
	AfterAll bool
}

// Failing returns an Intercept that fails every call to a method.
func Failing(method string, fault Fault) func(Call) Fault {
	return func(c Call) Fault {
		if c.Method == method {
			return fault
		}
		return Fault{}
	}
}

// Exchange is a call that has been answered.
type Exchange struct {
	Call
	HTTPMethod, URL string
	Request, Reply  []byte
	Status          int
}

// Guest boots a VM, and returns what reads its serial console and what cuts its power.
type Guest func(instance compute.Instance, env []string) (console func() string, powerOff func())

// Server is the fake.
type Server struct {
	URL string // empty unless it came from Start

	t     testing.TB
	guest Guest
	mux   *http.ServeMux
	tasks sync.WaitGroup

	mu         sync.Mutex // guards what follows, and every vm and operation
	conditions Conditions
	vms        map[string]*vm        // by ZONE/NAME
	operations map[string]*operation // by name
	requests   map[string]*operation // by request ID
	exchanges  []Exchange
	ahead      time.Duration // of the test's clock
	alarm      *time.Timer
}

// Start serves on loopback. Its VMs run their startup scripts as processes, each in a temporary folder.
// Call it before starting a controller, so that the VMs are the last to go when the test ends.
func Start(t testing.TB) *Server {
	s := New(t, processGuest(t))
	server := httptest.NewServer(s.mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// New returns a Server that is reached as an http.RoundTripper, so it works inside a synctest bubble.
// The test fails if it is sent credentials, or any call that it does not know.
func New(t testing.TB, guest Guest) *Server {
	s := &Server{t: t, guest: guest, vms: map[string]*vm{}, operations: map[string]*operation{}, requests: map[string]*operation{}}
	s.mux = s.routes()
	s.alarm = time.AfterFunc(time.Hour, func() { s.change(func() {}) })
	t.Cleanup(func() {
		s.change(func() {
			for _, v := range s.vms {
				s.remove(v, nil)
			}
		})
		s.tasks.Wait()
		s.alarm.Stop()
	})
	return s
}

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	s.mux.ServeHTTP(recorder, r.Clone(r.Context()))
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

// Env returns the variables that point `ebb serve` at this Server, and keep it from looking for credentials.
func (s *Server) Env() []string { return []string{gce.URLVariable + "=" + s.URL} }

// change runs fn under the lock, and then whatever has become due.
func (s *Server) change(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
	s.settle()
}

// Set changes the conditions.
func (s *Server) Set(change func(*Conditions)) { s.change(func() { change(&s.conditions) }) }

// Advance moves the cloud's clock ahead of everyone else's, so that its deadlines come without a wait.
func (s *Server) Advance(d time.Duration) { s.change(func() { s.ahead += d }) }

func (s *Server) now() time.Time { return time.Now().Add(s.ahead) }

// VMs returns every VM in any state, by zone and name. Zone is the zone's bare name.
func (s *Server) VMs() (all []compute.Instance) {
	s.change(func() {
		for _, key := range slices.Sorted(maps.Keys(s.vms)) {
			instance := s.vms[key].Instance
			instance.Zone = s.vms[key].zone
			all = append(all, instance)
		}
	})
	return all
}

// Add puts a running VM in a zone, as someone else would. It runs no script.
func (s *Server) Add(zone string, instance compute.Instance) {
	instance.Status = running
	s.change(func() { s.vms[zone+"/"+instance.Name] = &vm{Instance: instance, zone: zone} })
}

// with runs fn on one of the VMs that VMs returned.
func (s *Server) with(instance compute.Instance, fn func(*vm)) {
	s.change(func() {
		if v := s.vms[instance.Zone+"/"+instance.Name]; v != nil {
			fn(v)
		} else {
			s.t.Errorf("VM %s is gone", instance.Name)
		}
	})
}

// Preempt ends a VM without notice, as its termination action says.
func (s *Server) Preempt(instance compute.Instance) { s.with(instance, s.terminate) }

// Age leaves a running VM only this much of its run duration.
func (s *Server) Age(instance compute.Instance, left time.Duration) {
	s.with(instance, func(v *vm) { v.endAt(s.now().Add(left)) })
}

// Serial returns what a VM has written to its console.
func (s *Server) Serial(instance compute.Instance) (text string) {
	s.with(instance, func(v *vm) {
		if v.console != nil {
			text = v.console()
		}
	})
	return text
}

// Exchanges returns the answered calls to these methods, or to all if none is given.
func (s *Server) Exchanges(methods ...string) (found []Exchange) {
	s.change(func() {
		found = slices.DeleteFunc(slices.Clone(s.exchanges), func(e Exchange) bool { return len(methods) > 0 && !slices.Contains(methods, e.Method) })
	})
	return found
}

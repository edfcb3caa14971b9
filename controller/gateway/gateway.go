// Package gateway serves predictions.
//
// It knows only a route table and reports only counters: it never touches the store, and never re-encodes a payload.
// A request is read in full, so that it can wait in a queue and be sent to another replica; a reply is passed on as
// it arrives.
package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway/upstream"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The default bounds of each deployment's queue. The largest request that an endpoint can allow fits in it.
const (
	DefaultQueueRequests = 4096
	DefaultQueueBytes    = ebb.MaxRequestBytes
)

// spareAttempts is how often a request may fail to reach a replica, beyond once for each that there is.
const spareAttempts = 8

// Config sets up a Gateway.
type Config struct {
	// Authenticate takes the value of an Authorization header, and returns who is calling.
	Authenticate func(authorization string) (*ebb.Caller, error)
	Metrics      prometheus.Registerer
	// Dial connects to a replica. Nil dials TCP.
	Dial func(ctx context.Context, deployment ebb.Name, r Replica) (net.Conn, error)
	// QueueRequests and QueueBytes bound what waits for one deployment. Zero means the default.
	QueueRequests, QueueBytes int
}

// Gateway is the http.Handler for the paths that Serves accepts.
type Gateway struct {
	cfg     Config
	metrics *metrics
	urgent  chan struct{}

	mu        sync.RWMutex // guards the route table, and is taken before a backend's
	endpoints map[ebb.Name]*endpoint
	backends  map[ebb.Name]*backend
	largest   int // of the limits on a request's body that endpoints have had
}

// New returns a Gateway with an empty route table.
func New(cfg Config) *Gateway {
	if cfg.Dial == nil {
		cfg.Dial = ByAddress(new(net.Dialer).DialContext)
	}
	cfg.QueueRequests, cfg.QueueBytes = cmp.Or(cfg.QueueRequests, DefaultQueueRequests), cmp.Or(cfg.QueueBytes, DefaultQueueBytes)
	return &Gateway{
		cfg: cfg, metrics: newMetrics(cfg.Metrics), urgent: make(chan struct{}, 1),
		endpoints: map[ebb.Name]*endpoint{}, backends: map[ebb.Name]*backend{},
	}
}

// ByAddress returns a Config.Dial that goes by a replica's address alone.
func ByAddress(dial upstream.Dialer) func(context.Context, ebb.Name, Replica) (net.Conn, error) {
	return func(ctx context.Context, _ ebb.Name, r Replica) (net.Conn, error) { return dial(ctx, "tcp", r.Address) }
}

// Close refuses the requests that wait, and lets go of the replicas. Requests in flight run to their end.
func (g *Gateway) Close() {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for _, b := range g.backends {
		b.close()
	}
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.serve(w, r, false) }

// ServeTrusted is ServeHTTP for the controller's own requests. They carry no token, and may also name routes that
// are not endpoints.
func (g *Gateway) ServeTrusted(w http.ResponseWriter, r *http.Request) { g.serve(w, r, true) }

// controller is the caller of a trusted request.
var controller = &ebb.Caller{Grants: []ebb.Given{{Grant: ebb.Grant{Role: ebb.RoleInvoker, Project: ebb.AllProjects}}}}

// call is one request on its way through the gateway.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	arrived time.Time
	route
	to       *endpoint
	visit    visit
	body     buffer
	marks    []mark // of its prompt
	admitted bool   // it has been counted against the endpoint's rate
	status   int    // of the reply, once that has begun
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, trusted bool) {
	c := call{w: w, r: r, arrived: time.Now()}
	defer c.body.release()
	// Before any refusal, because net/http reads a refused body too.
	ExpectBody(w, r, c.arrived)
	switch err := g.handle(&c, trusted); {
	case err == nil:
	case c.status == 0:
		writeError(w, err)
	default:
		abort(w, err)
	}
}

func (g *Gateway) handle(c *call, trusted bool) (err error) {
	caller := controller
	if !trusted {
		if caller, err = g.cfg.Authenticate(c.r.Header.Get("Authorization")); err != nil {
			return err
		}
	}
	path, _ := cutVersion(c.r.URL.Path)
	if project, rest, ok := cutProjectBase(path); ok {
		return g.serveProject(c, caller, project, rest)
	}
	if c.route, err = parseRoute(c.r, path, trusted); err != nil {
		return err
	}
	if err := caller.Need(ebb.RightInvoke, c.endpoint); err != nil {
		return err
	}
	var b *backend
	if c.to, b, err = g.choose(&c.route); err != nil {
		return err
	}
	if err := c.readBody(c.to.Limits.RequestBytes); err != nil {
		return err
	}
	return g.deliver(c, b)
}

// deliver has a deployment answer a request whose body has been read: b, unless that stops taking it.
func (g *Gateway) deliver(c *call, b *backend) error {
	if err := c.inspect(); err != nil {
		return err
	}
	select {
	case <-c.to.replaced: // while the body arrived
		b = nil
	default:
	}
	for {
		var err error
		if b == nil {
			if c.to, b, err = g.choose(&c.route); err != nil {
				return err
			}
		}
		if err = b.serve(c); !errors.Is(err, errMoved) {
			return err
		}
		b = nil
	}
}

// inspect checks a request against its route and its endpoint, and reads what routing needs from it.
func (c *call) inspect() error {
	body, limits := c.body.bytes(), c.to.Limits
	if len(body) > limits.RequestBytes {
		return errTooLarge(limits.RequestBytes)
	}
	if !limits.Streaming && (c.stream || (c.family == openAIRoutes && asksForStream(body))) {
		return ebb.Errorf(ebb.FailedPrecondition, "endpoint %q is shared, and only a dedicated endpoint can stream", c.endpoint.ID())
	}
	if c.prompt != "" {
		c.marks = markPrompt(body, c.prompt)
	}
	if c.envelope {
		if c.r.Header.Get("Content-Type") != jsonType {
			c.r.Header.Set("Content-Type", jsonType)
		}
		if text, marked := bytes.CutPrefix(body, []byte("\uFEFF")); marked { // as Notepad saves a file, and as few servers take it
			c.body.replace(text)
		}
		return checkEnvelope(c.body.bytes())
	}
	return nil
}

// serve has one of the deployment's replicas answer, and counts the request while that takes.
func (b *backend) serve(c *call) (err error) {
	b.enter(c)
	defer func() { b.leave(c, err) }()
	if !c.admitted {
		c.admitted = true
		if err := c.to.admit(c.arrived); err != nil {
			return err
		}
	}
	for attempts := 1; ; attempts++ {
		var s *server
		if s, err = b.acquire(c); err != nil {
			return err
		}
		if err = b.try(c, s); !errors.Is(err, upstream.ErrUnreached) {
			return err
		}
		if attempts > b.size()+spareAttempts {
			return retryLater(0, ebb.Unavailable, "deployed model %s is %v", b.name.ID(), err)
		}
	}
}

func (b *backend) try(c *call, s *server) (err error) {
	defer func() { b.release(s, err) }()
	return c.forward(s)
}

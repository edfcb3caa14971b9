package controller

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/ebb-serving/terraform-provider-ebb/controller/logging"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// leaderPatience is how long a call waits for a leader. It outlasts the failure of one.
	leaderPatience = 2 * leaseTime
	// forwardedHeader is added each time that a call is passed on. One that reaches a leader which has just handed over
	// goes on to the next, and no further, so that two that each take the other for the leader do not pass it to and fro.
	forwardedHeader = "Ebb-Forwarded"
	maxForwards     = 2
)

// role says who answers all but predictions. Between leaders, neither field is set.
type role struct {
	term     *term    // while this controller leads
	leader   *url.URL // while another does
	replaced chan struct{}
}

func (c *controller) setRole(next *role) {
	next.replaced = make(chan struct{})
	close(c.role.Swap(next).replaced)
}

// gather adds the reconciler's metrics while this controller leads.
func (c *controller) gather() ([]*dto.MetricFamily, error) {
	if t := c.role.Load().term; t != nil {
		return prometheus.Gatherers{c.metrics, t.metrics}.Gather()
	}
	return c.metrics.Gather()
}

// manage has the leader answer a call, and waits a while if there is none.
func (c *controller) manage(w http.ResponseWriter, r *http.Request) {
	for giveUp := time.After(leaderPatience); ; {
		role := c.role.Load()
		if role.term != nil {
			role.term.ServeHTTP(w, r)
			return
		}
		if role.leader != nil && len(r.Header.Values(forwardedHeader)) < maxForwards && c.forward(w, r, role) {
			return
		}
		select {
		case <-role.replaced:
			continue
		case <-time.After(time.Second): // the leader may be back at the same address
			continue
		case <-giveUp:
		case <-r.Context().Done():
		}
		writeError(w, r, ebb.Errorf(ebb.Unavailable, "no controller leads, or this one cannot reach it. Its log says why; predictions go on meanwhile"))
		return
	}
}

// forward passes a call to the leader. It returns false, with the call untouched, if it could not connect.
func (c *controller) forward(w http.ResponseWriter, r *http.Request, role *role) (sent bool) {
	sent = true
	// A leader that has frozen would otherwise keep the caller waiting long after another has taken over.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		select {
		case <-role.replaced:
			time.AfterFunc(time.Second, cancel)
		case <-ctx.Done():
		}
	}()
	proxy := httputil.ReverseProxy{
		Transport: c.peers.transport(r), FlushInterval: -1, ErrorLog: slog.NewLogLogger(c.cfg.Log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(role.leader)
			p.Out.Host = p.In.Host
			p.Out.Header.Add(forwardedHeader, "1")
		},
		ModifyResponse: func(*http.Response) error {
			w.Header().Del(logging.RequestIDHeader) // the leader's reply has it too
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			failed, ok := errors.AsType[*net.OpError](err)
			if sent = !ok || failed.Op != "dial"; sent {
				writeError(w, r, ebb.Errorf(ebb.Unavailable, "the leading controller at %s did not answer: %v", role.leader, err))
			}
		},
	}
	out := r.WithContext(ctx)
	out.Body = io.NopCloser(r.Body)
	proxy.ServeHTTP(w, out)
	return sent
}

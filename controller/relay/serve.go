package relay

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Handler serves the other gateways, once the table is Complete. The caller authenticates them before it.
// issue gives a gateway its pass to the hosts' agents.
func (h *Hub) Handler(issue func(publicKey []byte) (pki.Grant, error)) http.Handler {
	mux := http.NewServeMux()
	reportCall.HandleTrusted(mux, func(r *http.Request, in report) (struct{}, error) { return struct{}{}, h.receive(r.Context(), in) })
	pollCall.HandleTrusted(mux, func(r *http.Request, in poll) (update, error) {
		out, err := h.poll(r.Context(), in)
		if err == nil && in.PublicKey != nil {
			out.Pass = new(pki.Grant)
			*out.Pass, err = issue(in.PublicKey)
		}
		return out, err
	})
	mux.HandleFunc("GET "+tunnelPath, h.tunnel)
	return mux
}

// IsPoll reports whether a request is one that waits for changes.
func IsPoll(r *http.Request) bool { return r.URL.Path == string(pollCall) }

// poll returns what the gateway lacks, and waits a while if that is nothing.
func (h *Hub) poll(ctx context.Context, p poll) (update, error) {
	for timeout := time.After(longPoll); ; {
		u, changed, err := h.missed(p)
		if changed == nil {
			return u, err
		}
		select {
		case <-changed:
		case <-timeout:
			return u, nil
		case <-ctx.Done():
			return update{}, errNotLeading
		case <-h.done:
			return update{}, errNotLeading
		}
	}
}

var errNotLeading = ebb.Errorf(ebb.Unavailable, "the controller no longer leads")

// missed returns an update. If that is empty, it also returns a channel that tells when to ask again.
func (h *Hub) missed(p poll) (u update, changed <-chan struct{}, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.find(p.Boot)
	if m == nil || m.sequence == 0 {
		return u, nil, ebb.Errorf(ebb.FailedPrecondition, "the leader needs a report first")
	}
	u = update{At: position{m.session, h.revision}, Whole: p.At.Session != m.session}
	var names []ebb.Name
	if u.Whole {
		names = slices.AppendSeq(slices.AppendSeq([]ebb.Name{keysEntry, doorsEntry}, maps.Keys(h.endpoints)), maps.Keys(h.routes))
	} else {
		maps.DeleteFunc(m.owed, func(_ ebb.Name, revision uint64) bool { return revision <= p.At.Revision })
		if names = slices.Collect(maps.Keys(m.owed)); len(names) == 0 {
			return u, m.changed.Next(), nil
		}
	}
	for _, name := range names {
		switch e, r := h.endpoints[name], h.routes[name]; {
		case name == keysEntry:
			u.Keys = new(h.keys)
		case name == doorsEntry:
			u.Doors = new(append([]wire.Door{}, h.doors...))
		case r != nil:
			u.Deployments = append(u.Deployments, h.view(r, m))
		case e.Name != "":
			u.Endpoints = append(u.Endpoints, e)
		default:
			u.Removed = append(u.Removed, name)
		}
	}
	return u, nil, nil
}

// tunnel connects a gateway on another machine to a replica that listens on this one's loopback address.
func (h *Hub) tunnel(w http.ResponseWriter, r *http.Request) {
	wanted := h.replica(ebb.Name(r.FormValue("deployment")), r.FormValue("replica"))
	if wanted.Host != "" || !onLoopback(wanted.Address) {
		wire.WriteError(w, ebb.Errorf(ebb.NotFound, "the replica does not run on the leader's machine"))
		return
	}
	replica, err := dialWitnessed(r.Context(), wanted)
	if err != nil {
		wire.WriteError(w, ebb.Errorf(ebb.Unavailable, "%v", err))
		return
	}
	defer replica.Close()
	caller, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		wire.WriteError(w, err)
		return
	}
	defer caller.Close()
	if _, err := io.WriteString(caller, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+tunnelProtocol+"\r\n\r\n"); err == nil {
		wire.Splice(caller, replica)
	}
}

func (h *Hub) replica(deployment ebb.Name, id string) gateway.Replica {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.routes[deployment]; r != nil {
		if i := slices.IndexFunc(r.Replicas, func(r gateway.Replica) bool { return r.ID == id }); i >= 0 {
			return r.Replicas[i]
		}
	}
	return gateway.Replica{}
}

package agent

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// handler relies on the handshake, which lets in only the controller and its gateways.
func (a *agent) handler() http.Handler {
	mux, host := http.NewServeMux(), a.cfg.Host
	wire.Launch.Handle(mux, a.launch)
	wire.SwitchGPU.Handle(mux, a.switchGPU)
	wire.Stop.Handle(mux, func(r *http.Request, o wire.Order) (wire.Report, error) {
		// Once begun, a stop goes on to the kill even if the controller goes away.
		if _, err := host.Stop(a.ctx, o.ID, o.Grace); err != nil {
			return wire.Report{}, err
		}
		return a.report(r.Context())
	})
	wire.Release.Handle(mux, func(r *http.Request, o wire.Order) (wire.Report, error) {
		if err := host.Release(a.ctx, o.ID); err != nil {
			return wire.Report{}, err
		}
		wakeup.Nudge(a.stale)
		return a.report(r.Context())
	})
	wire.Sample.Handle(mux, func(r *http.Request, o wire.Order) (pool.Sample, error) { return host.Sample(r.Context(), o.ID) })
	wire.Logs.Handle(mux, func(r *http.Request, o wire.Order) (ebb.LogTail, error) { return host.Logs(r.Context(), o.ID, o.Lines) })
	wire.SetLogging.Handle(mux, func(r *http.Request, o wire.Order) (struct{}, error) {
		return struct{}{}, host.SetLogging(r.Context(), o.ID, o.Logging)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			a.tunnel(w, r)
		case pki.IsController(r.TLS):
			mux.ServeHTTP(w, r)
		default:
			wire.WriteError(w, ebb.Errorf(ebb.PermissionDenied, "a gateway may reach replicas, and give no orders"))
		}
	})
}

func (a *agent) launch(r *http.Request, order wire.LaunchOrder) (answer wire.Launched, err error) {
	spec := order.Spec
	spec.Secrets, spec.Settings.Local = order.Secrets, &a.cfg.GPUs
	if err = a.cfg.Host.Launch(a.ctx, spec); err == nil {
		go a.follow(spec.ID)
	} else if answer.Refusal, _ = errors.AsType[*pool.Refusal](err); answer.Refusal == nil {
		return answer, err
	}
	answer.Report, err = a.report(r.Context())
	return answer, err
}

func (a *agent) tunnel(w http.ResponseWriter, r *http.Request) {
	a.tunnels.Add(1)
	defer a.tunnels.Add(-1)
	caller, replica, err := wire.Accept(w, r, a.dialReplica)
	if err != nil {
		return // the caller has been told
	}
	defer context.AfterFunc(a.ctx, func() { _, _ = replica.Close(), caller.Close() })()
	wire.Splice(caller, replica)
}

// dialReplica goes by ID alone, so a caller can reach no other port, nor a later replica that has the same one.
func (a *agent) dialReplica(ctx context.Context, id string) (net.Conn, error) {
	status := pool.Current(a.cfg.Host.Watch(ctx, id))
	if status.Phase == pool.Exited {
		return nil, ebb.Errorf(ebb.NotFound, "replica %.40q does not run here", id)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", status.Address)
}

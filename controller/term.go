package controller

import (
	"context"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/api"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/batch"
	"github.com/ebb-serving/terraform-provider-ebb/controller/dashboard"
	"github.com/ebb-serving/terraform-provider-ebb/controller/reconcile"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const prunePeriod = time.Hour

// term is all that runs only while a controller leads.
type term struct {
	http.Handler
	hub     *relay.Hub
	metrics *prometheus.Registry
	// stopLocal has close stop the replicas on this machine.
	stopLocal bool
	closers   []func()
}

// openTerm adopts what runs, and returns once every route is set. db takes writes only while the lease lasts.
func (c *controller) openTerm(ctx context.Context, db *store.Store) (_ *term, err error) {
	t, cfg := &term{metrics: prometheus.NewRegistry()}, c.cfg
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	cfg.SecretKeyFile = string(cfg.SecretKeys()) // its own, whichever folder the built-in pool is in
	if cfg.DataDir, err = c.claimMachine(ctx, db); err != nil {
		return nil, err
	}
	replicas, err := openPools(ctx, cfg, db)
	if err != nil {
		return nil, err
	}
	t.closers = append(t.closers, replicas.Close, func() {
		if !t.stopLocal {
			return
		}
		if err := stopAll(context.WithoutCancel(ctx), replicas.local, cfg.Log); err != nil {
			cfg.Log.Error("cannot stop this machine's replicas", "error", err)
		}
	})
	t.metrics.MustRegister(replicas.fleet.Collector(), replicas.orphans.collector())

	t.hub, err = relay.OpenHub(ctx, relay.HubConfig{Gateway: c.gateway, Self: c.follower.Self, Store: db, Timeout: cfg.GatewayTimeout, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	t.closers = append(t.closers, t.hub.Close, func() { c.tokens.Follow(nil) })
	c.tokens.Follow(t.hub.SetKeys)
	if err := c.tokens.Refresh(ctx); err != nil {
		return nil, err
	}
	c.dialer.Lead(replicas.fleet.IssuePass)
	replicas.fleet.FollowDoors(func(doors []wire.Door) {
		c.dialer.SetDoors(doors)
		t.hub.SetDoors(doors)
	})

	reconciler, err := reconcile.Start(ctx, reconcile.Config{
		Store: db, Pool: replicas, Gateway: t.hub, Collect: signals.NewCollector(replicas).Collect,
		Metrics: t.metrics, Log: cfg.Log, Tick: cfg.ScaleTick, Window: cfg.ScaleWindow, Now: time.Now,
	})
	if err != nil {
		return nil, err
	}
	t.closers = append(t.closers, reconciler.Close)
	replicas.follow(reconciler)
	svc := &service.Service{
		Store: db, Reconciler: reconciler, Pool: replicas, Machines: replicas, Gateways: t.hub, Vault: replicas.vault,
		Keys: c.tokens, Now: time.Now, MinIdlePeriod: cfg.MinIdlePeriod,
	}
	own := *svc
	own.Self = auth.Everywhere("the controller", ebb.RoleAdmin)
	t.metrics.MustRegister(svc.Collector())

	var background sync.WaitGroup
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	t.closers = append(t.closers, background.Wait, end)
	background.Go(func() { prune(lasting, svc, cfg.Log) })
	jobs := batch.Runner{Service: &own, Predict: c.gateway.ServeTrusted, Dir: filepath.Join(string(c.cfg.DataDir), "batch"), Log: cfg.Log}
	background.Go(func() { jobs.Run(lasting) })

	mux := http.NewServeMux()
	mux.Handle(api.Prefix, c.guard(api.New(svc, cfg.Version, cfg.Log)))
	mux.Handle(relay.Prefix, c.reserve(ebb.RightFollow, t.hub.Handler(replicas.fleet.IssuePass)))
	dashboard.Register(mux)
	management := c.guard(vertex.NewManagement(svc, cfg.Log))
	t.Handler = endPolls(lasting, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if vertex.Manages(r) {
			management.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
	return t, nil
}

// close leaves the replicas running, and every gateway with its routes.
func (t *term) close() {
	for _, closer := range slices.Backward(t.closers) {
		closer()
	}
}

func prune(ctx context.Context, svc *service.Service, log *slog.Logger) {
	for range wakeup.Every(ctx, prunePeriod) {
		if err := svc.Prune(ctx); err != nil && ctx.Err() == nil {
			log.Error("cannot prune old operations", "error", err)
		}
	}
}

// Package controller wires the daemon together.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/batch"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/reconcile"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
)

// ErrInterrupted as the cause of Run's context ending stops the local replicas too. They return at the next start.
// With any other cause they keep running, for the next start to adopt.
var ErrInterrupted = errors.New("interrupted")

const (
	// shutdownGrace is how long requests in flight, and then interrupted replicas, get to finish.
	shutdownGrace = 30 * time.Second
	prunePeriod   = time.Hour
)

// Run serves until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	dir, err := filepath.Abs(string(cfg.DataDir))
	if err != nil {
		return err
	}
	cfg.DataDir = DataDir(dir)
	lock, err := cfg.DataDir.lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	// Listening comes first, so that callers queue during adoption and are not turned away.
	listener, url, err := cfg.listen()
	if err != nil {
		return err
	}
	defer listener.Close()

	db, err := cfg.DataDir.openStore(ctx, cfg.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()

	replicas, err := openPools(ctx, cfg, db)
	if err != nil {
		return err
	}
	defer replicas.Close()

	err = serve(ctx, cfg, db, replicas, listener, url)
	if errors.Is(context.Cause(ctx), ErrInterrupted) {
		err = errors.Join(err, stopAll(context.WithoutCancel(ctx), replicas.local, cfg.Log))
	}
	return err
}

func serve(ctx context.Context, cfg Config, db *store.Store, replicas *pools, listener net.Listener, url string) error {
	tokens, err := auth.New(ctx, db, cfg.DataDir.TokenFile())
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), replicas.fleet.Collector())
	gw := gateway.New(gateway.Config{Authenticate: tokens.Check, Metrics: registry, Dial: replicas.Dial})
	defer gw.Close()

	reconciler, err := reconcile.Start(ctx, reconcile.Config{
		Store: db, Pool: replicas, Gateway: gw, Collect: signals.NewCollector(replicas).Collect,
		Metrics: registry, Log: cfg.Log, Tick: cfg.ScaleTick, Window: cfg.ScaleWindow, Now: time.Now,
	})
	if err != nil {
		return err
	}
	defer reconciler.Close()
	replicas.follow(reconciler)
	svc := &service.Service{Store: db, Reconciler: reconciler, Pool: replicas, Machines: replicas, Now: time.Now, MinIdlePeriod: cfg.MinIdlePeriod}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() { tokens.Run(ctx, cfg.Log) })
	background.Go(func() { prune(ctx, svc, cfg.Log) })
	jobs := batch.Runner{Service: svc, Predict: gw.ServeTrusted, Dir: filepath.Join(string(cfg.DataDir), "batch"), Log: cfg.Log}
	background.Go(func() { jobs.Run(ctx) })

	if err := renameio.WriteFile(cfg.DataDir.AddressFile(), []byte(url+"\n"), 0o600); err != nil {
		return err
	}
	defer os.Remove(cfg.DataDir.AddressFile())
	cfg.Log.Info("serving", "address", url, "admin_token_file", cfg.DataDir.TokenFile(), "version", cfg.Version)
	return serveHTTP(ctx, listener, newHandler(ctx, cfg, svc, gw, tokens, registry), cfg.Log)
}

func prune(ctx context.Context, svc *service.Service, log *slog.Logger) {
	for tick := time.Tick(prunePeriod); ; {
		if err := svc.Prune(ctx); err != nil && ctx.Err() == nil {
			log.Error("cannot prune old operations", "error", err)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

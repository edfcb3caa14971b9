package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/reconcile"
	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// pools is every kind of pool, as one.
type pools struct {
	*pool.Set
	local   *local.Host
	fleet   *hosts.Fleet
	vault   secret.Vault
	orphans *orphanCount

	reconciler atomic.Pointer[reconcile.Reconciler] // nil until follow
	closers    []func()
}

var _ service.Machines = (*pools)(nil)

// Fleet implements service.Machines.
func (p *pools) Fleet() *hosts.Fleet { return p.fleet }

// Local implements service.Machines.
func (p *pools) Local() *local.Host { return p.local }

// openPools takes over what runs. The pools keep their records in db, but for the built-in one, which stays with its machine.
func openPools(ctx context.Context, cfg Config, db *store.Store) (_ *pools, err error) {
	records := countOrphans(store.Records{Store: db, Log: cfg.Log}, cfg.ScaleTick)
	p := &pools{vault: cfg.vault(db), orphans: records}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	installation, err := db.InstallationID(ctx)
	if err != nil {
		return nil, err
	}
	search, err := store.View(ctx, db, func(tx *store.Tx) ([]ebb.ComputeEnginePool, error) { return cloudsToSearch(tx, cfg.Log) })
	if err != nil {
		return nil, err
	}
	machine, err := machineConfig(cfg.DataDir, cfg.Supervisor, cfg.CacheGB, cfg.Log)
	if err != nil {
		return nil, err
	}
	if p.local, err = local.Open(machine); err != nil {
		return nil, fmt.Errorf("open the built-in pool: %w", err)
	}
	p.closers = append(p.closers, p.local.Close)

	listener, url, err := cfg.listenForAgents()
	if err != nil {
		return nil, err
	}
	if listener != nil {
		p.closers = append(p.closers, func() { _ = listener.Close() })
		cfg.Log.Info("serving agents", "address", listener.Addr(), "advertise_url", url)
	}
	p.fleet, err = hosts.Open(hosts.Config{
		Records: records, Listener: listener, URL: url, Binary: cfg.Supervisor[0], CapacityChanged: p.capacityChanged, Log: cfg.Log,
	})
	if err != nil {
		return nil, fmt.Errorf("open the hosts: %w", err)
	}
	p.closers = append(p.closers, p.fleet.Close)

	cloud, err := gce.Open(gce.Config{
		Installation: installation, Records: records, Search: search, Fleet: p.fleet, Secrets: p.vault.Resolve, Log: cfg.Log, Tick: cfg.ScaleTick,
	})
	if err != nil {
		return nil, fmt.Errorf("open the Compute Engine pools: %w", err)
	}
	p.closers = append(p.closers, cloud.Close)

	pods := kube.Config{Installation: installation, Records: records, Log: cfg.Log}
	err = db.Read(ctx, func(tx *store.Tx) (err error) {
		if pods.Pools, err = store.Pools.List(tx, ""); err == nil {
			pods.Replicas, err = store.Replicas.List(tx, "")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	clusters := kube.Open(pods)
	p.closers = append(p.closers, clusters.Close)

	// The hosts pool dials rented VMs too, as they are in its fleet.
	p.Set, err = pool.NewSet(ctx, map[ebb.PoolKind]pool.Pool{
		ebb.PoolLocal: p.local, ebb.PoolHosts: hosts.Pool{Fleet: p.fleet}, ebb.PoolComputeEngine: cloud, ebb.PoolKubernetes: clusters,
	})
	return p, err
}

// cloudsToSearch returns every Compute Engine pool while a restore awaits confirmation, and otherwise none.
func cloudsToSearch(tx *store.Tx, log *slog.Logger) (clouds []ebb.ComputeEnginePool, err error) {
	restore, err := tx.LatestRestore()
	if err != nil || !restore.Pending() {
		return nil, err
	}
	log.Warn("a backup was restored, so nothing without a record is removed; see `ebb restore status`, then run `ebb restore confirm`")
	all, err := store.Pools.List(tx, "")
	for _, p := range all {
		if p.ComputeEngine != nil {
			clouds = append(clouds, *p.ComputeEngine)
		}
	}
	return clouds, err
}

// Close leaves the replicas running.
func (p *pools) Close() {
	for _, closer := range slices.Backward(p.closers) {
		closer()
	}
}

// follow has the reconciler told of new room from now on, and of any that came while it started.
func (p *pools) follow(r *reconcile.Reconciler) {
	p.reconciler.Store(r)
	p.capacityChanged()
}

func (p *pools) capacityChanged() {
	if r := p.reconciler.Load(); r != nil {
		r.CapacityChanged()
	}
}

// stopAll stops the replicas on this machine.
func stopAll(ctx context.Context, host *local.Host, log *slog.Logger) error {
	ids, err := host.List(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	log.Info("stopping this machine's replicas", "count", len(ids))
	errs := make([]error, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() { _, errs[i] = host.Stop(ctx, id, shutdownGrace) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

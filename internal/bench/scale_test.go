package bench

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/reconcile"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const replicasEach = 10

// loop is a controller over a pool in memory. All of it is in one project, which has a quota.
type loop struct {
	*service.Service
	b           *testing.B
	pool        *pooltest.Fake
	deployments []ebb.Name
}

// costs are those of one size of fleet. Times are CPU time.
type costs struct {
	pass, start, change time.Duration
	memory              uint64
}

func BenchmarkLargeFleet(b *testing.B) {
	fmt.Println("From 100 deployments with 1,000 replicas to 1,000 with 10,000, in CPU time (target: at most 12 times)")
	small, large := measureFleet(b, 100), measureFleet(b, 1000)
	grows := func(what string, from, to time.Duration, most float64) {
		ratio := float64(to) / float64(from)
		verdict(ratio <= most, "%s: %s to %s, %.1f times", what, from.Round(10*time.Microsecond), to.Round(10*time.Microsecond), ratio)
	}
	grows("all the work of one tick", small.pass, large.pass, 12)
	grows("start-up", small.start, large.start, 12)
	ratio := float64(large.memory) / float64(small.memory)
	verdict(ratio <= 12, "memory: %d MB to %d MB, %.1f times", small.memory>>20, large.memory>>20, ratio)
	grows("replacing one replica (target: the same, within a quarter)", small.change, large.change, 1.25)
	share := 100 * large.pass.Seconds() / scaling.DefaultTick.Seconds()
	verdict(share < 10, "the large fleet uses %.1f%% of a tick (target: under 10%%)", share)
}

func measureFleet(b *testing.B, deployments int) (c costs) {
	db := rigtest.Must(store.Open(b.Context(), filepath.Join(b.TempDir(), "ebb.db")))(b)
	defer db.Close()
	f := &loop{Service: &service.Service{Store: db, Self: auth.Admin(), Now: time.Now}, b: b, pool: &pooltest.Fake{CPU: 50}}
	defer f.pool.Close()
	stop := f.start()
	f.deploy(deployments)
	stop()

	without := memoryInUse()
	var starts []time.Duration
	for range 5 {
		starts = append(starts, cpuTime(func() { stop = f.start() }))
		stop()
		runtime.GC()
	}
	c.start = median(starts)

	defer f.start()()
	// Each window holds one tick, and the first, which has more to write, is left out.
	time.Sleep(scaling.DefaultTick * 3 / 2)
	c.memory = memoryInUse() - without
	c.pass = cpuTime(func() { time.Sleep(2 * scaling.DefaultTick) }) / 2

	var changes []time.Duration
	for _, name := range f.deployments[:50] {
		changes = append(changes, cpuTime(func() { f.replaceOne(name) }))
	}
	c.change = median(changes)
	return c
}

func (f *loop) start() (stop func()) {
	metrics, log := prometheus.NewRegistry(), slog.New(slog.DiscardHandler)
	own := gateway.New(gateway.Config{Metrics: metrics})
	f.Gateways = rigtest.Must(relay.OpenHub(f.b.Context(), relay.HubConfig{Gateway: own, Store: f.Store, Log: log}))(f.b)
	f.Pool, f.Reconciler = f.pool, rigtest.Must(reconcile.Start(f.b.Context(), reconcile.Config{
		Store: f.Store, Pool: f.pool, Gateway: f.Gateways, Collect: signals.NewCollector(f.pool).Collect, Metrics: metrics, Log: log,
		Tick: scaling.DefaultTick, Window: scaling.DefaultWindow, Now: time.Now,
	}))(f.b)
	return func() {
		f.Reconciler.Close()
		f.Gateways.Close()
		f.Reconciler, f.Gateways = nil, nil
	}
}

func (f *loop) deploy(n int) {
	ctx, none := f.b.Context(), service.Options{}
	rigtest.Must(f.CreateQuota(ctx, ebb.QuotaName(rigtest.Here.Project()), ebb.Quota{VCPUs: new(1e6)}, none))(f.b)
	model := rigtest.Must(f.CreateModel(ctx, rigtest.Here, "m", ebb.Model{Runtime: ebb.Runtime{Container: pooltest.Container("serves")}}, none))(f.b)
	settings := ebb.Settings{Model: model.VersionName, Scaling: ebb.Scaling{MinReplicaCount: new(replicasEach), MaxReplicaCount: 2 * replicasEach}}
	var operations []ebb.Operation
	for i := range n {
		endpoint := rigtest.Must(f.CreateEndpoint(ctx, rigtest.Here, fmt.Sprint("e", i), ebb.Endpoint{}, none))(f.b)
		operations = append(operations, rigtest.Must(f.Deploy(ctx, endpoint.Name, ebb.DeployedModel{Settings: settings}, 0, none))(f.b))
	}
	for _, op := range operations {
		if op = rigtest.Must(f.WaitOperation(ctx, op.Name, 10*time.Minute))(f.b); !op.Done || op.Error != nil {
			f.b.Fatalf("a deploy did not succeed: %+v", op)
		}
		f.deployments = append(f.deployments, op.Target)
	}
}

// replaceOne takes a replica's host away, and returns once another has started, and that one is gone.
func (f *loop) replaceOne(deployment ebb.Name) {
	first := func() (id string, count int) {
		records := rigtest.Must(store.View(f.b.Context(), f.Store, func(tx *store.Tx) ([]ebb.Replica, error) {
			return store.Replicas.List(tx, deployment+"/")
		}))(f.b)
		return records[0].ID, len(records)
	}
	leaving, _ := first()
	f.pool.SetLeaving(leaving, time.Time{})
	for tick := time.Tick(25 * time.Millisecond); ; {
		<-tick
		if id, count := first(); id != leaving && count == replicasEach {
			return
		}
	}
}

func cpuTime(fn func()) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	fn()
	return used() - before
}

// memoryInUse is the live heap and the stacks.
func memoryInUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc + stats.StackInuse
}

// Package looptest runs the real service, store, reconciler, scaler and gateway on a fake clock, over a pool in
// memory. An hour or a month passes in moments, so rules with long times are tested as they are, not scaled down.
package looptest

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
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

// Here is where a World puts its resources.
const Here ebb.Name = "projects/ml/locations/local"

// StartTime is how long a replica takes to become ready, unless a test sets the pool's.
const StartTime = 20 * time.Second

// World is one controller and its pool.
type World struct {
	*service.Service // nil while the controller is down
	Fake             *pooltest.Fake
	Gateway          *gateway.Gateway
	Hub              *relay.Hub
	Metrics          *prometheus.Registry
	Tick             time.Duration // takes effect at the next Start

	t      *testing.T
	dir    string
	url    string       // of PostgreSQL, if the suite runs on it
	offset atomic.Int64 // of the wall clock

	mu      sync.Mutex
	signals map[string]func(replicas int) scaling.Reading
}

// Run runs a test in a World.
func Run(t *testing.T, test func(*testing.T, *World)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &World{
			Fake: &pooltest.Fake{StartTime: StartTime}, Tick: scaling.DefaultTick, t: t, dir: t.TempDir(), url: rigtest.SuiteDatabase(t),
			signals: map[string]func(int) scaling.Reading{},
		}
		w.Start()
		defer w.Fake.Close()
		defer w.Crash()
		test(t, w)
	})
}

// Start starts the controller on what the last one left.
func (w *World) Start() {
	db := Must(w.openStore())(w)
	w.Metrics = prometheus.NewRegistry()
	w.Gateway = gateway.New(gateway.Config{Authenticate: admin, Metrics: w.Metrics, Dial: gateway.ByAddress(w.Fake.Dial)})
	log := slog.New(slog.NewTextHandler(w.t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	w.Hub = Must(relay.OpenHub(w.t.Context(), relay.HubConfig{Gateway: w.Gateway, Store: db, Timeout: relay.DefaultTimeout, Log: log}))(w)
	reconciler := Must(reconcile.Start(w.t.Context(), reconcile.Config{
		Store: db, Pool: w.Fake, Gateway: w.Hub, Collect: w.collect, Metrics: w.Metrics,
		Log: log, Tick: w.Tick, Window: scaling.DefaultWindow, Now: w.WallClock,
	}))(w)
	w.Service = &service.Service{
		Store: db, Reconciler: reconciler, Pool: w.Fake, Gateways: w.Hub, Self: auth.Admin(), Now: w.WallClock, MinIdlePeriod: ebb.MinIdlePeriod,
	}
}

func (w *World) openStore() (*store.Store, error) {
	if w.url != "" {
		return store.OpenPostgres(w.t.Context(), w.url, w.dir)
	}
	return store.Open(w.t.Context(), filepath.Join(w.dir, "ebb.db"))
}

// Crash stops the controller wherever it is, and leaves the replicas running.
func (w *World) Crash() {
	if w.Service == nil {
		return
	}
	w.Reconciler.Close()
	w.Hub.Close()
	w.Gateway.Close()
	if err := w.Store.Close(); err != nil {
		w.t.Error(err)
	}
	w.Service = nil
}

// Restart is Crash followed by Start.
func (w *World) Restart() {
	w.Crash()
	w.Start()
	synctest.Wait()
}

// WallClock returns the controller's idea of the time.
func (w *World) WallClock() time.Time { return time.Now().Add(time.Duration(w.offset.Load())) }

// Jump steps the controller's wall clock. Timers do not notice.
func (w *World) Jump(d time.Duration) { w.offset.Add(int64(d)) }

// Pass lets time pass, and returns when everything that was due has happened.
func (w *World) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// SetCPU sets every replica's CPU use.
func (w *World) SetCPU(percent float64) { w.Fake.Set(func(f *pooltest.Fake) { f.CPU = percent }) }

// SetSignal replaces the source of a metric. read is given the number of ready replicas.
func (w *World) SetSignal(metric string, read func(replicas int) scaling.Reading) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.signals[metric] = read
}

func (w *World) collect(ctx context.Context, q signals.Query) []scaling.Reading {
	w.mu.Lock()
	defer w.mu.Unlock()
	readings := make([]scaling.Reading, len(q.Metrics))
	for i, metric := range q.Metrics {
		if read := w.signals[metric.Name]; read != nil {
			readings[i] = read(len(q.Replicas))
			readings[i].Metric = metric
		} else {
			one := q
			one.Metrics = q.Metrics[i : i+1]
			readings[i] = signals.NewCollector(w.Fake).Collect(ctx, one)[0]
		}
	}
	return readings
}

// Must returns a function that unwraps a result, and fails the test if it is an error.
func Must[T any](value T, err error) func(*World) T {
	return func(w *World) T {
		w.t.Helper()
		if err != nil {
			w.t.Fatal(err)
		}
		return value
	}
}

// Version adds a version of the model "chat" that behaves as pooltest says of the word.
func (w *World) Version(behaviour string) ebb.Name {
	w.t.Helper()
	m := ebb.Model{Runtime: ebb.Runtime{Container: pooltest.Container(behaviour)}}
	created, err := w.CreateModel(w.t.Context(), Here, "chat", m, service.Options{})
	if ebb.CodeOf(err) == ebb.AlreadyExists {
		created, err = w.UpdateModel(w.t.Context(), ebb.KindModel.Name(Here, "chat"), m, service.Options{})
	}
	return Must(created, err)(w).VersionName
}

// NewEndpoint creates a dedicated endpoint.
func (w *World) NewEndpoint() ebb.Name {
	w.t.Helper()
	return Must(w.CreateEndpoint(w.t.Context(), Here, "", ebb.Endpoint{}, service.Options{}))(w).Name
}

// Submit starts deploying d to an endpoint of its own. With no model, it deploys one that serves.
func (w *World) Submit(d ebb.DeployedModel) ebb.Operation {
	w.t.Helper()
	return w.SubmitTo(w.NewEndpoint(), d)
}

// SubmitTo is Submit for an endpoint that exists.
func (w *World) SubmitTo(endpoint ebb.Name, d ebb.DeployedModel) ebb.Operation {
	w.t.Helper()
	if d.Model == "" {
		d.Model = w.Version("serves")
	}
	return Must(w.Deploy(w.t.Context(), endpoint, d, 0, service.Options{}))(w)
}

// Await lets time pass until an operation is done, and returns its failure, if any.
func (w *World) Await(op ebb.Operation) error {
	w.t.Helper()
	op = Must(w.WaitOperation(w.t.Context(), op.Name, 48*time.Hour))(w)
	synctest.Wait()
	if !op.Done {
		w.t.Fatalf("operation %+v never finished", op)
	}
	if op.Error != nil {
		return op.Error
	}
	return nil
}

// Succeed is Await for an operation that must succeed. It returns the deployment.
func (w *World) Succeed(op ebb.Operation) ebb.Name {
	w.t.Helper()
	return Must(op.Target, w.Await(op))(w)
}

// Change starts an update of the fields that mask lists.
func (w *World) Change(deployment ebb.Name, mask string, s ebb.Settings) ebb.Operation {
	w.t.Helper()
	return Must(w.UpdateDeployment(w.t.Context(), deployment, s, ebb.ParseMask(mask), 0, service.Options{}))(w)
}

// Get returns a deployment.
func (w *World) Get(deployment ebb.Name) ebb.DeployedModel {
	w.t.Helper()
	return Must(w.GetDeployment(w.t.Context(), deployment))(w)
}

// Running returns a deployment's replicas that have not exited, oldest first.
func (w *World) Running(deployment ebb.Name) (running []pooltest.Place) {
	for _, p := range w.Fake.Places() {
		if p.Spec.Deployment == deployment && p.Status.Phase != pool.Exited {
			running = append(running, p)
		}
	}
	return running
}

// Expect fails the test unless the deployment has this many ready replicas and this target.
func (w *World) Expect(deployment ebb.Name, ready, target int) {
	w.t.Helper()
	if s := w.Get(deployment).Status; s.AvailableReplicaCount != ready || s.TargetReplicaCount != target {
		w.t.Fatalf("%d ready and a target of %d; want %d and %d. Status: %+v", s.AvailableReplicaCount, s.TargetReplicaCount, ready, target, s)
	}
}

// Predict sends a request to a deployment's endpoint through the gateway, and returns the reply.
func (w *World) Predict(deployment ebb.Name) *httptest.ResponseRecorder {
	return w.PredictContext(w.t.Context(), deployment)
}

// PredictContext is Predict for a caller that leaves when ctx ends.
func (w *World) PredictContext(ctx context.Context, deployment ebb.Name) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	w.Gateway.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodPost,
		"/v1/"+string(deployment.Parent())+":predict", strings.NewReader(`{"instances": [1]}`)))
	return reply
}

func admin(string) (*ebb.Caller, error) { return auth.Admin(), nil }

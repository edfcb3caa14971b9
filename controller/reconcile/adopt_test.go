package reconcile_test

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/reconcile"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestDatabaseThatFailsDuringAdoptionCostsNoRoute(t *testing.T) {
	const name ebb.Name = "projects/ml/locations/local/endpoints/chat/deployedModels/1"
	db, quiet := rigtest.Must(store.Open(t.Context(), filepath.Join(t.TempDir(), "ebb.db")))(t), slog.New(slog.DiscardHandler)
	record := ebb.Deployment{DeployedModel: ebb.DeployedModel{Name: name, State: ebb.Deployed}}
	if err := db.Write(t.Context(), func(tx *store.Tx) error { return store.Deployments.Put(tx, name, record) }); err != nil {
		t.Fatal(err)
	}
	own := gateway.New(gateway.Config{})
	own.SetDeployment(gateway.Deployment{Name: name})
	hub := rigtest.Must(relay.OpenHub(t.Context(), relay.HubConfig{Gateway: own, Store: db, Log: quiet}))(t)
	defer hub.Close()

	// The clock is first read when the deployment's first step begins.
	failing := func() time.Time {
		_ = db.Close()
		return time.Now()
	}
	r, err := reconcile.Start(t.Context(), reconcile.Config{
		Store: db, Pool: new(pooltest.Fake), Gateway: hub, Metrics: prometheus.NewRegistry(), Log: quiet, Tick: time.Minute, Now: failing,
	})
	if err == nil {
		r.Close()
	}
	if _, routed := own.TakeUses(true)[name]; !routed || ebb.CodeOf(err) != ebb.Unavailable {
		t.Errorf("Start gave %v, and that the route is kept is %t", err, routed)
	}
}

func TestRecordHasAPodsAddressForAsLongAsItIsReady(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, "cluster", ebb.Pool{Kubernetes: &ebb.KubernetesPool{Cluster: ebb.Cluster{Namespace: "models"}, EbbImage: "ebb"}})
		d := w.Succeed(w.Submit(in(bounds(1, 1), "cluster")))
		place := w.Running(d)[0]
		want := func(address string) {
			t.Helper()
			w.Pass(time.Second)
			record := looptest.Must(store.View(t.Context(), w.Store, func(tx *store.Tx) (ebb.Replica, error) { return store.Replicas.Get(tx, place.Spec.Name()) }))(w)
			if record.PodAddress != address {
				t.Errorf("the record has %q, want %q", record.PodAddress, address)
			}
		}
		want(place.Status.Address)
		w.Fake.SetPhase(place.Spec.ID, pool.Unhealthy, "it fails its health probe")
		want("")
	})
}

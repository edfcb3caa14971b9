package controller

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestStandbyStopsItsOldReplicasOnlyOnceNobodyCanNeedThem(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), DataDir(t.TempDir())
	c := &controller{
		cfg: Config{DataDir: dir, Supervisor: []string{rigtest.Ebb(t), "supervise"}, Log: slog.New(slog.DiscardHandler)},
		db:  rigtest.Must(dir.openStore(ctx, rigtest.SuiteDatabase(t)))(t), machine: rigtest.Must(dir.machine())(t),
	}
	defer c.db.Close()
	machine := rigtest.Must(machineConfig(dir, c.cfg.Supervisor, 0, c.cfg.Log))(t)
	host := rigtest.Must(local.Open(machine))(t)
	script := filepath.Join(t.TempDir(), "serve.sh")
	rigtest.Must(0, os.WriteFile(script, []byte(`echo $$ > "$0.pid"; exec "$1"`), 0o600))(t)
	rigtest.Must(0, host.Launch(ctx, pooltest.Spec("a", ebb.Container{Command: []string{"/bin/sh", script, rigtest.TestServer(t)}})))(t)
	pooltest.Await(t, host, "a", pool.Ready)
	pid := rigtest.ReadPID(t, script+".pid")
	host.Close()
	defer func() { // if the test has failed
		host := rigtest.Must(local.Open(machine))(t)
		defer host.Close()
		rigtest.Must(0, stopAll(ctx, host, c.cfg.Log))(t)
	}()

	record := ebb.Replica{ID: "a", Deployment: rigtest.Here + "/endpoints/e/deployedModels/1"}
	runsOn := func(m store.Machine) func(*store.Tx) error {
		return func(tx *store.Tx) error { return store.Machines.Put(tx, ebb.BuiltInPool, m) }
	}
	after := func(what string, want bool, changes ...func(*store.Tx) error) {
		t.Helper()
		for _, change := range changes {
			rigtest.Must(0, c.db.Write(ctx, change))(t)
		}
		rigtest.Must(0, c.tidy(ctx))(t)
		if _, err := os.Stat(filepath.Join(machine.Dir, "a")); rigtest.Alive(pid) != want || (err == nil) != want {
			t.Fatalf("%s: the replica runs: %v; its folder: %v", what, rigtest.Alive(pid), err)
		}
	}
	after("before any leader", true)
	after("while the pool is here", true, runsOn(c.machine))
	after("while it has a record", true, runsOn(store.Machine{ID: "other"}), func(tx *store.Tx) error { return tx.AddReplica(record) })
	rigtest.Must(0, c.db.Write(ctx, func(tx *store.Tx) error { return tx.RemoveReplica(record) }))(t)
	var backup bytes.Buffer
	rigtest.Must(0, c.db.Backup(ctx, &backup))(t)
	rigtest.Must(c.db.Restore(ctx, &backup, true))(t)
	after("after a restore", true)
	after("once that is confirmed", false, func(tx *store.Tx) error { return tx.ConfirmRestore(time.Now()) })
}

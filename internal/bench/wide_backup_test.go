package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	pastMonth = "2026-06"
	pastDays  = 30
)

// tryBackup reports on, saves and restores what deployments leave behind in a month.
func tryBackup(t trial) {
	s, n := t.serve(), 20*t.scale
	s.c.Stop(os.Interrupt)
	writePast(t, filepath.Join(s.c.DataDir, "ebb.db"), n)
	s.c.Resume()

	const job = "A month's usage of 20 deployments"
	s.repeated(job, viaAPI, func() {
		t.expect("days of usage", s.count("/ebb/v1/projects/default/usage", map[string][]string{"period": {pastMonth}}), n*pastDays)
	})
	s.repeated(job, viaCLI, func() {
		t.expect("lines", strings.Count(s.c.Command("usage", "--period", pastMonth, "--by", "label:team", "--csv"), "\n"), 1+teams)
	})
	tf := s.terraform(fmt.Sprintf("data \"ebb_usage\" \"u\" { period = %q }\noutput \"cost\" { value = data.ebb_usage.u.cost }\n", pastMonth))
	s.once(job, viaTerraform, func() { rigtest.Contains(t, rigtest.Run(t, tf, "plan"), fmt.Sprintf("cost = %d ", n*pastDays)) })

	file := filepath.Join(t.TempDir(), "backup.gz")
	s.repeated("Back up 10,000 records", viaCLI, func() { s.c.Command("backup", file) })
	c, printed := measureCommand(t.B, "restore", file, "--data-dir", filepath.Join(t.TempDir(), "data"))
	var restored int
	if _, err := fmt.Sscanf(printed, "Restored %d", &restored); err != nil || restored < n*store.KeptDecisions {
		t.Fatalf("the restore printed %q", printed)
	}
	t.record("Restore 10,000 records", viaCLI, c)
}

// writePast stores each deployment's usage, and as many decisions as are kept.
func writePast(t trial, path string, deployments int) {
	db := rigtest.Must(store.Open(t.Context(), path))(t)
	err := db.Write(t.Context(), func(tx *store.Tx) (err error) {
		for i := range deployments {
			name := ebb.Name(fmt.Sprintf("%s/endpoints/chat-%d/deployedModels/%d", here, i, 1e18+i))
			for day := range pastDays {
				u := ebb.Usage{
					Day: fmt.Sprintf("%s-%02d", pastMonth, day+1), Deployment: name, Model: rigtest.Here + "/models/chat", Pool: ebb.BuiltInPool,
					Machine: ebb.Resources{}.Machine(), Seconds: float64(3600 + i*day), Cost: 1, Labels: ebb.Labels{"team": fmt.Sprint("t", i%teams)},
				}
				err = errors.Join(err, store.Usage.Put(tx, u.Name(), u))
			}
			for j := range store.KeptDecisions {
				d := ebb.Decision{Time: time.Now(), From: j % 7, To: (j + 1) % 7, Reason: fmt.Sprintf("CPU at %d%% against a target of 60%%", i*j%100)}
				err = errors.Join(err, store.Decisions.Put(tx, name+ebb.Name(fmt.Sprintf("/decisions/%012d", j)), d))
			}
		}
		return err
	})
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
}

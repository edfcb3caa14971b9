//go:build postgres

package controller_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestARestoreUnderSeveralControllersAndAGatewayFailsNoPrediction(t *testing.T) {
	c, file := startCluster(t), filepath.Join(t.TempDir(), "backup")
	c.second.Command("backup", file) // through the standby
	gateway := rigtest.StartGateway(t, c.first, c.second)
	later := c.second.MustDeploy(c.second.Endpoint("later"), inBasement(c.second.Model("later"), 1))
	stray := c.second.Replicas(later)[0].ID

	before, finish := c.replicas(c.second), c.load(gateway.API, c.first.API, c.second.API)
	c.first.Command("restore", file, "--replace", "--data-dir", c.first.DataDir, "--database-url", c.database.URL)
	awaitStrays(t, c.second, "replica "+stray+" one")
	finish()
	c.keeps(c.second, before)
	c.scale(c.second, 3)
}

func TestAForgottenDatabaseURLNeverFallsBackToSQLite(t *testing.T) {
	t.Parallel()
	url, file := rigtest.StartPostgres(t).URL, filepath.Join(t.TempDir(), "backup")
	c := rigtest.Start(t, "--database-url", url)
	c.Command("backup", file)
	c.Stop(syscall.SIGTERM)
	for _, command := range [][]string{{"backup", file}, {"restore", file}, {"admin", "reset-token"}, {"serve", "--listen", "127.0.0.1:0"}} {
		_, err := c.TryCommand(append(command, "--data-dir", c.DataDir)...)
		rigtest.Contains(t, fmt.Sprint(err), "keeps its state in PostgreSQL", "uses-postgresql")
	}

	rigtest.Must(0, os.Remove(filepath.Join(c.DataDir, "uses-postgresql")))(t)
	c.Command("restore", file, "--data-dir", c.DataDir)
}

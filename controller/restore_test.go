//go:build postgres

package controller_test

import (
	"path/filepath"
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

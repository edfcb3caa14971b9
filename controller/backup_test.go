package controller_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// direct adds the flags with which a command finds a controller's database.
func direct(c *rigtest.Controller, args ...string) []string {
	return append(args, "--data-dir", c.DataDir, "--database-url", c.Database)
}

func awaitStrays(t *testing.T, c *rigtest.Controller, strays ...string) {
	t.Helper()
	rigtest.Eventually(t, func() error {
		status := strings.Join(strings.Fields(c.Command("restore", "status")), " ")
		for _, stray := range strays {
			if !strings.Contains(status, stray) {
				return fmt.Errorf("%q is not in: %s", stray, status)
			}
		}
		return nil
	})
}

func TestAfterARestoreNothingIsRemovedUntilAnAdminConfirms(t *testing.T) {
	t.Parallel()
	c, file := withHosts(t), filepath.Join(t.TempDir(), "backup")
	rigtest.Contains(t, c.Command("restore", "confirm"), "No backup has been restored")
	c.Join("old", "basement", rigtest.Machine{})
	m := c.Model("m")
	deploy := func(id string, d ebb.DeployedModel) (endpoint ebb.Name, replica string, pid int) {
		endpoint = c.Endpoint(id)
		return endpoint, c.Replicas(c.MustDeploy(endpoint, d))[0].ID, c.Ask(endpoint).PID
	}
	kept, _, keptPID := deploy("kept", inBasement(m, 1))
	c.Command("backup", file) // through the API
	if mode := rigtest.Must(os.Stat(file))(t).Mode(); mode != 0o600 {
		t.Errorf("the backup's mode is %v", mode)
	}

	lost, here, herePID := deploy("here", deployment(m, 1, 1))
	_, onOld, onOldPID := deploy("on-old", inBasement(m, 1))
	young := c.Join("young", "basement", rigtest.Machine{})
	_, onYoung, onYoungPID := deploy("on-young", inBasement(m, 1))
	alive := func() string {
		return fmt.Sprint(rigtest.Alive(herePID), rigtest.Alive(onOldPID), rigtest.Alive(onYoungPID), young.Running())
	}

	c.Stop(syscall.SIGTERM)
	_, err := c.TryCommand(direct(c, "restore", file)...)
	rigtest.Contains(t, fmt.Sprint(err), "not empty", "--replace")
	if said := c.Command(direct(c, "restore", file, "--replace")...); !strings.Contains(said, "before-restore") || strings.Contains(said, "reset-token") {
		t.Errorf("restore said: %s", said)
	}
	c.Resume()
	awaitStrays(t, c, "replica "+here, "replica "+onOld+" old", "host young 127.0.0.1:", "replica "+onYoung+" young")
	rigtest.Contains(t, c.Log(), "does not know this", "host=young")
	c.Stop(os.Kill)
	c.Resume()
	if _, err := client.Get[ebb.Endpoint](t.Context(), c.Client, lost); ebb.CodeOf(err) != ebb.NotFound {
		t.Errorf("an endpoint from after the backup gives %v", err)
	}
	if pid := c.Ask(kept).PID; pid != keptPID || alive() != "true true true true" {
		t.Fatalf("process %d answers, want %d; alive: %s", pid, keptPID, alive())
	}

	rigtest.Contains(t, c.Command("restore", "confirm"), "as confirmed at")
	rigtest.Contains(t, strings.Join(strings.Fields(c.Command("audit")), " "), "with the database Restore", "ConfirmRestore")
	rigtest.Eventually(t, func() error {
		if alive() != "false false false false" {
			return fmt.Errorf("alive: %s", alive())
		}
		return nil
	})
	if pid := c.Ask(kept).PID; pid != keptPID {
		t.Errorf("process %d answers, want %d", pid, keptPID)
	}
}

// From SQLite to PostgreSQL, when the suite runs against that.
func TestAControllerElsewhereTakesOverTheHostsFromABackup(t *testing.T) {
	t.Parallel()
	agents, file := "https://"+rigtest.FreeAddress(t), filepath.Join(t.TempDir(), "backup")
	first := rigtest.Start(t, "--advertise-url", agents, "--database-url", "")
	rigtest.Create(first.API, ebb.KindPool, "basement", ebb.Pool{Hosts: new(ebb.HostsPool)})
	first.Join("one", "basement", rigtest.Machine{})
	endpoint := first.Endpoint("e")
	first.MustDeploy(endpoint, inBasement(first.Model("m"), 1))
	pid := first.Ask(endpoint).PID
	if err := os.WriteFile(file, []byte(first.Command("backup", "-", "--data-dir", first.DataDir)), 0o600); err != nil {
		t.Fatal(err)
	}
	first.Stop(os.Kill)

	second := rigtest.Start(t, "--advertise-url", agents)
	second.Stop(syscall.SIGTERM)
	rigtest.Contains(t, second.Command(direct(second, "restore", file, "--replace")...), "ebb admin reset-token")
	second.Command(direct(second, "admin", "reset-token")...)
	second.Resume()
	if got := second.Ask(endpoint).PID; got != pid {
		t.Errorf("process %d answers, want %d", got, pid)
	}
	second.Join("two", "basement", rigtest.Machine{})
	if log := second.Log(); strings.Contains(log, rigtest.PostgresPassword) {
		t.Errorf("the password is in:\n%s", log)
	}
}

func TestBackupOfAMistypedFolderLeavesNoFile(t *testing.T) {
	t.Parallel()
	api, dir := run(t), t.TempDir()
	_, err := api.TryCommand("backup", filepath.Join(dir, "backup"), "--data-dir", filepath.Join(dir, "typo"))
	rigtest.Contains(t, fmt.Sprint(err), "is not a controller's data folder")
	api.Token = "wrong"
	_, err = api.TryCommand("backup", filepath.Join(dir, "backup"))
	rigtest.Contains(t, fmt.Sprint(err), "token is not valid")
	if left := rigtest.Must(os.ReadDir(dir))(t); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestARunningControllerTakesARestoreAndFailsNoPrediction(t *testing.T) {
	t.Parallel()
	c, file := withHosts(t), filepath.Join(t.TempDir(), "backup")
	c.Join("one", "basement", rigtest.Machine{})
	m, kept, lost := c.Model("m"), c.Endpoint("kept"), c.Endpoint("lost")
	c.MustDeploy(kept, deployment(m, 1, 1))
	c.Command(direct(c, "backup", file)...)
	stray := c.Replicas(c.MustDeploy(lost, inBasement(m, 1)))[0].ID
	keptPID, strayPID := c.Ask(kept).PID, c.Ask(lost).PID

	finish := c.Load(kept)
	c.Command(direct(c, "restore", file, "--replace")...)
	awaitStrays(t, c, "replica "+stray+" one")
	if got := finish(0); !slices.Equal(got, []int{keptPID}) || !rigtest.Alive(strayPID) {
		t.Errorf("processes %v answered, want %d; the stray is alive: %v", got, keptPID, rigtest.Alive(strayPID))
	}
	if server, err := c.TryAsk(lost); err == nil {
		t.Errorf("process %d still gets the requests of a forgotten deployment", server.PID)
	}
	c.MustDeploy(lost, inBasement(m, 1))
}

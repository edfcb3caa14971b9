//go:build postgres

package batch_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestAJobSitsOutAnOutageOfTheDatabase(t *testing.T) {
	t.Parallel()
	server := rigtest.StartPostgres(t)
	c, dir := rigtest.Start(t, "--database-url", server.URL), t.TempDir()
	gate, arrived := filepath.Join(dir, "gate"), filepath.Join(dir, "arrived")
	job := echoJob(c.Model("echo"), ebb.FormatJSONL, write(t, filepath.Join(dir, "in"), numbers(100)), ebb.LocalDisk+ebb.URI(dir))
	job.ModelParameters = fmt.Appendf(nil, `{"arrived": %q, "await": %q}`, arrived, gate)
	job = submit(t, c, job)
	rigtest.ReadPID(t, arrived)

	server.Stop()
	rigtest.Touch(t, gate)
	rigtest.Eventually(t, func() error {
		if !strings.Contains(c.Log(), "will go on from its last checkpoint") {
			return errors.New("the job has not met the outage")
		}
		return nil
	})
	server.Restart()
	equal(t, output(t, await(t, c, job, ebb.JobSucceeded), "predictions"), echoed(100))
	if strings.Contains(c.Log(), rigtest.PostgresPassword) {
		t.Error("the password was logged")
	}
}

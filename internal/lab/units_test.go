//go:build hosts

package lab_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestSystemdAcceptsTheUnits(t *testing.T) {
	for _, name := range []string{"ebb-controller.service", "ebb-agent.service"} {
		unit, path := string(rigtest.Must(os.ReadFile(filepath.Join(rigtest.Root(), "examples", "systemd", name)))(t)), filepath.Join(t.TempDir(), name)
		rigtest.Contains(t, unit, "\nKillMode=process\n")
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(unit, "/usr/local/bin/ebb", rigtest.Ebb(t))), 0o644); err != nil {
			t.Fatal(err)
		}
		// A misspelt key is only a warning.
		if output, err := exec.Command("systemd-analyze", "verify", path).CombinedOutput(); err != nil || strings.Contains(string(output), name) {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
	}
}

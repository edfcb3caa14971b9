package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// shell runs the real ebb command as on the controller's machine: it is told neither the address nor the token.
type shell struct {
	*rigtest.Controller
	t    *testing.T
	home string
	env  []string
}

func newShell(t *testing.T, flags ...string) shell {
	t.Helper()
	t.Parallel()
	s := shell{Controller: rigtest.Start(t, flags...), t: t, home: t.TempDir()}
	if err := os.Symlink(s.DataDir, filepath.Join(s.home, ".ebb")); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s shell) with(env ...string) shell {
	s.env = env
	return s
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), rigtest.Ebb(s.t), args...)
	cmd.Env = append([]string{"HOME=" + s.home, "TERM=xterm", "DOCKER_HOST=unix://" + filepath.Join(s.home, "no-engine")}, s.env...)
	return cmd
}

// run returns what the command printed on both streams, and fails the test if it exits with another code.
func (s shell) run(code int, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("ebb %q: %v, want exit code %d\n%s", args, err, code, output)
	}
	return string(output)
}

// await runs a command until its output matches every pattern.
func (s shell) await(args []string, patterns ...string) (output string) {
	s.t.Helper()
	rigtest.Eventually(s.t, func() error {
		output = s.run(0, args...)
		return matches(output, patterns...)
	})
	s.t.Logf("$ ebb %s\n%s", strings.Join(args, " "), output)
	return output
}

func matches(text string, patterns ...string) error {
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			return fmt.Errorf("nothing matches %s in:\n%s", pattern, text)
		}
	}
	return nil
}

func decode[T any](s shell, args ...string) (value T) {
	s.t.Helper()
	if err := json.Unmarshal(rigtest.Must(s.command(append(args, "--json")...).Output())(s.t), &value); err != nil {
		s.t.Fatal(err)
	}
	return value
}

// running is a command in the background, whose streams go to files.
type running struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr string
}

func (s shell) start(args ...string) running {
	s.t.Helper()
	r := running{s.command(args...), s.t, filepath.Join(s.t.TempDir(), "out"), filepath.Join(s.t.TempDir(), "err")}
	out, problems := rigtest.Must(os.Create(r.stdout))(s.t), rigtest.Must(os.Create(r.stderr))(s.t)
	r.Stdout, r.Stderr = out, problems
	if err := errors.Join(r.Start(), out.Close(), problems.Close()); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = r.Wait() }) // the end of the test kills it
	return r
}

func (r running) await(file string, patterns ...string) (text string) {
	r.t.Helper()
	rigtest.Eventually(r.t, func() error {
		text = string(rigtest.Must(os.ReadFile(file))(r.t))
		return matches(text, patterns...)
	})
	return text
}

func (s shell) deploy(id string, settings ebb.Settings, serverFlags ...string) ebb.Name {
	s.t.Helper()
	settings.Model = s.Model(id, serverFlags...).VersionName
	return s.MustDeploy(s.Endpoint(id), ebb.DeployedModel{Settings: settings})
}

// say has a replica write a line to its log.
func (s shell) say(deployment ebb.Name, line string) {
	s.t.Helper()
	reply := rigtest.Must(s.Predict(deployment.Parent(), fmt.Sprintf(`{"instances": [], "parameters": {"log": %s}}`, rigtest.Must(json.Marshal(line))(s.t))))(s.t)
	if reply.Status != 200 {
		s.t.Fatalf("the prediction failed: %+v", reply)
	}
}

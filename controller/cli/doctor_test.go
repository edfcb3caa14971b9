package cli_test

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu/gputest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestDoctor(t *testing.T) {
	s := newShell(t)
	expect := func(s shell, code int, flags []string, patterns ...string) {
		t.Helper()
		output := s.run(code, append([]string{"doctor"}, flags...)...)
		if t.Log(output); matches(output, patterns...) != nil {
			t.Error(matches(output, patterns...))
		}
	}
	own := strings.TrimPrefix(s.Address, "http://")
	expect(s, 0, []string{"--listen", own, "--listen", "127.0.0.1:0"}, `none +Docker +there is no engine`, `ok +Controller`, `ok +Clock`,
		`ok +Pool local`, own+` is the controller's`, `127.0.0.1:0 is free`)
	expect(s.with("HOME="+t.TempDir()), 0, nil, `none +Controller`, `none +Data folder`)
	expect(s.with("EBB_ADDRESS="+s.Address, "EBB_TOKEN=ebb_wrong"), 6, nil, `FAIL +Controller .* refuses the token`)

	// An engine that answers, and then one that has left its socket behind.
	socket := filepath.Join(t.TempDir(), "d")
	listener := rigtest.Must(net.ListenUnix("unix", &net.UnixAddr{Name: socket}))(t)
	listener.SetUnlinkOnClose(false)
	engine := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}}
	engine.Start()
	expect(s.with("DOCKER_HOST=unix://"+socket), 0, nil, `ok +Docker`)
	engine.Close()
	expect(s.with("DOCKER_HOST=unix://"+socket), 0, nil, `warn +Docker +models with an image cannot run`)

	// A controller whose clock is an hour ahead, on a port that is therefore taken.
	ahead := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(ebb.Overview{Time: time.Now().Add(time.Hour + 30*time.Second)})
	}))
	defer ahead.Close()
	expect(s.with("EBB_ADDRESS="+ahead.URL, "EBB_TOKEN=any"), 6, nil, `FAIL +Clock +1h behind`)

	rigtest.Create(s.API, ebb.KindPool, "basement", ebb.Pool{Hosts: &ebb.HostsPool{}})
	if err := os.Chmod(filepath.Join(s.DataDir, "admin-token"), 0o644); err != nil {
		t.Fatal(err)
	}
	expect(s, 6, []string{"--listen", ahead.Listener.Addr().String()},
		`FAIL +Pool basement +no host can take a replica`, `FAIL +Data folder .*chmod 600`, `FAIL +Ports .*address already in use`, `3 checks failed`)
}

func TestDoctorReadsTheGPUs(t *testing.T) {
	t.Parallel()
	driver := gputest.Build(t, "NVIDIA L4", "NVIDIA L4")
	s := shell{t: t, home: t.TempDir(), env: driver.Env()}
	driver.SetBusy(1, 40)
	rigtest.Contains(t, s.run(0, "doctor"), "NVIDIA L4, 40% busy; ask for it as NVIDIA_L4")
	driver.Lose(1)
	lost := s.run(0, "doctor")
	driver.Unload()
	if err := errors.Join(matches(lost, `ok +GPU 0`, `warn +GPU driver +GPU 1 cannot be used`), matches(s.run(0, "doctor"), `warn +GPU driver`)); err != nil {
		t.Error(err)
	}
}

//go:build hosts

package lab_test

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

// The services are stand-ins in the lab's own network, which has no way out.
func TestUnitsKeepContainersFromMetadataServicesThatAreNotLinkLocal(t *testing.T) {
	if routes := ip(t, "route show default"); os.Getppid() != 1 || routes != "" {
		t.Fatal("this is not the lab's own network namespace. Run make test-hosts.")
	}
	ip(t, "netns add container")
	ip(t, "link add ebb0 type veth peer name eth0 netns container")
	defer ip(t, "link delete ebb0")
	ip(t, "address add 192.0.2.1/24 dev ebb0")
	ip(t, "link set ebb0 up")
	ip(t, "-n container address add 192.0.2.2/24 dev eth0")
	ip(t, "-n container link set eth0 up")
	ip(t, "-n container route add default via 192.0.2.1")
	open := map[string]bool{"100.100.100.200:80": false, "192.0.0.192:80": false, "168.63.129.16:80": false, "168.63.129.16:53": true}
	for address := range open {
		ip(t, "address replace %s/32 dev ebb0", strings.Split(address, ":")[0])
		server, listener := &http.Server{Handler: http.NotFoundHandler()}, rigtest.Must(net.Listen("tcp", address))(t)
		defer server.Close()
		go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	}
	reaches := func(address string, expected bool) bool {
		patience := map[bool]string{true: "60", false: "0.3"}[expected]
		return exec.Command("ip", "netns", "exec", "container", "curl", "--noproxy", "*", "--connect-timeout", patience, "http://"+address).Run() == nil
	}
	for address := range open {
		if !reaches(address, true) {
			t.Fatalf("%s is out of reach with no rule", address)
		}
	}

	var scripts []string
	for _, name := range []string{"ebb-controller.service", "ebb-agent.service"} {
		unit := string(rigtest.Must(os.ReadFile(filepath.Join(rigtest.Root(), "examples", "systemd", name)))(t))
		script := regexp.MustCompile(`(?s)\nExecStartPre=-\+/bin/sh -c '(.*?)'\n`).FindStringSubmatch(unit)[1]
		scripts = append(scripts, script)
		if output, err := exec.Command("/bin/sh", "-c", strings.ReplaceAll(script, "$$", "$")).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", name, err, output)
		}
	}
	if rules := string(rigtest.Must(exec.Command("iptables", "-t", "raw", "-S").Output())(t)); scripts[0] != scripts[1] || strings.Count(rules, "DROP") != 3 {
		t.Errorf("the units differ, or a second start adds rules:\n%s", rules)
	}
	for address, want := range open {
		if reaches(address, want) != want {
			t.Errorf("a container reaches %s: %v", address, !want)
		}
	}
}

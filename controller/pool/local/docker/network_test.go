//go:build hosts

package docker_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// insideTheLab ends a test that is about to change a network that is not the lab's own.
func insideTheLab(t *testing.T) {
	t.Helper()
	if routes := rigtest.Must(exec.CommandContext(t.Context(), "ip", "route", "show", "default").Output())(t); os.Getppid() != 1 || len(routes) > 0 {
		t.Fatal("this is not the lab's own network namespace")
	}
}

// standInCloud serves a stand-in metadata service at each address, from a network namespace one hop beyond the
// lab's, as a cloud does. The lab has no route out, so nothing that is sent to them can leave it.
func standInCloud(t *testing.T, addresses ...string) {
	t.Helper()
	ip := func(format string, args ...any) {
		t.Helper()
		line := fmt.Sprintf(format, args...)
		if output, err := exec.CommandContext(t.Context(), "ip", strings.Fields(line)...).CombinedOutput(); err != nil {
			t.Fatalf("ip %s: %v\n%s", line, err, output)
		}
	}
	insideTheLab(t)
	ip("netns add cloud")
	ip("link add uplink type veth peer name downlink netns cloud")
	ip("address add 192.0.2.2/24 dev uplink")
	ip("link set uplink up")
	ip("-n cloud address add 192.0.2.1/24 dev downlink")
	ip("-n cloud link set downlink up")
	for _, address := range addresses {
		ip("-n cloud address add %s/32 dev downlink", address)
		ip("route add %s/32 via 192.0.2.1", address)
	}
	server := exec.CommandContext(t.Context(), "ip", "netns", "exec", "cloud", os.Getenv("EBB_LAB_SERVER"))
	server.Env = append(os.Environ(), "AIP_HTTP_PORT=80")
	check(server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the test's end kills it
	rigtest.Eventually(t, func() error {
		conn, err := net.Dial("tcp", "192.0.2.1:80")
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// wantReach checks whether the server in a replica can connect to an address, from a plain socket and from one that
// is bound to its network device, which skips some routes.
func wantReach(t *testing.T, from pool.Status, address string, want bool) {
	t.Helper()
	timeout, says := "500ms", regexp.MustCompile("connect: |i/o timeout")
	if want {
		timeout, says = "1m", regexp.MustCompile("^connected$")
	}
	for _, device := range []string{"", "eth0"} {
		if reply := call(t, from, get, "/dial?"+url.Values{"address": {address}, "device": {device}, "timeout": {timeout}}.Encode()); !says.MatchString(reply) {
			t.Errorf("%s, from the device %q: %s", address, device, reply)
		}
	}
}

func TestContainerReachesTheMetadataServiceOnlyWhereItsPoolGrantsThat(t *testing.T) {
	t.Parallel()
	metadata := []string{"169.254.169.254", "169.254.170.2", "169.254.0.23"}
	standInCloud(t, metadata...)
	h := open(t)
	for id, settings := range map[string]ebb.Pool{
		"plain": {}, "rented": {ComputeEngine: &ebb.ComputeEnginePool{}},
		"granted": {CloudIdentity: true}, "account": {ComputeEngine: &ebb.ComputeEnginePool{ServiceAccount: "models@p.iam.gserviceaccount.com"}},
	} {
		t.Run(id, func(t *testing.T) {
			spec := running(id)
			spec.Settings = settings
			status, want := h.run(spec, pool.Ready), id == "granted" || id == "account"
			wantReach(t, status, "192.0.2.1:80", true)
			for _, address := range metadata {
				wantReach(t, status, address+":80", want)
			}
			// The bounding set holds for an image that runs as root too.
			_, bounds, _ := strings.Cut(call(t, status, get, "/read?file=/proc/self/status"), "CapBnd:")
			const netAdmin, netRaw = 1 << 12, 1 << 13
			if caps := rigtest.Must(strconv.ParseUint(strings.Fields(bounds)[0], 16, 64))(t); caps&(netAdmin|netRaw) != 0 {
				t.Errorf("it could change or skip its routes: %x", caps)
			}
		})
	}
}

func TestContainerReachesNeitherTheHostsLoopbackNorAnotherReplica(t *testing.T) {
	t.Parallel()
	controller := httptest.NewServer(http.NotFoundHandler())
	defer controller.Close()
	h, other := open(t), open(t)
	status, neighbour := h.run(running("a"), pool.Ready), other.run(running("a"), pool.Ready)
	onNetwork := func(h *host, field string) string {
		return cli(t, "inspect", "--format", fmt.Sprintf("{{(index .NetworkSettings.Networks %q).%s}}", docker.Network, field), h.containers()[0])
	}
	wantReach(t, status, onNetwork(h, "IPAddress")+":8080", true)
	// An engine without its userland proxy sets this, which lets packets from the bridge into the loopback network.
	insideTheLab(t)
	check(os.WriteFile("/proc/sys/net/ipv4/conf/ebb0/route_localnet", []byte("1"), 0o600))
	addresses := []string{onNetwork(other, "IPAddress") + ":8080"}
	for _, loopback := range []string{controller.Listener.Addr().String(), neighbour.Address} {
		addresses = append(addresses, loopback, strings.Replace(loopback, "127.0.0.1", onNetwork(h, "Gateway"), 1))
	}
	for _, address := range addresses {
		wantReach(t, status, address, false)
	}
}

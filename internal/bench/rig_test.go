package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	proxyCore = "0"
	loadCore  = "1"
	// modelRoute is where every model here takes predictions.
	modelRoute = "/predict"
)

// proxy is a running proxy with a model behind it.
type proxy struct {
	name, url string
	pid       int
}

// lab is a controller with one model, in front of which other proxies can be put.
type lab struct {
	*rigtest.Controller
	b        *testing.B
	endpoint ebb.Name
	model    string // its address
}

// newLab starts a lab whose model is a shell script.
func newLab(b *testing.B, script string) lab {
	b.Helper()
	c := rigtest.StartWithEnv(b, []string{"GOMAXPROCS=1"}, "--scale-tick", "15s", "--scale-window", "5m")
	portFile := filepath.Join(b.TempDir(), "port")
	model := rigtest.Create(c.API, ebb.KindModel, "m", ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{
		Command:      []string{"taskset", "-c", loadCore, "sh", "-c", fmt.Sprintf("echo $AIP_HTTP_PORT >%q; %s", portFile, script)},
		PredictRoute: modelRoute,
	}}})
	endpoint := c.Endpoint("e")
	c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName}})
	pin(b, c.Process.PID(), proxyCore)
	return lab{c, b, endpoint, "127.0.0.1:" + strings.TrimSpace(string(rigtest.Must(os.ReadFile(portFile))(b)))}
}

func (l lab) ebb(method string) proxy {
	return proxy{"Ebb " + method, l.Address + "/v1/" + string(l.endpoint) + method, l.Process.PID()}
}

// traefik starts Traefik at its fastest: one route, and no authentication, metrics or log.
func (l lab) traefik() proxy {
	address := freeAddress(l.b)
	routes := write(l.b, "routes.toml", fmt.Sprintf(`
[http.routers.model]
rule = "PathPrefix(%s)"
service = "model"
[[http.services.model.loadBalancer.servers]]
url = "http://%s"
`, "`/`", l.model))
	return l.start("Traefik", address, tool(l.b, "traefik"), "--entrypoints.web.address="+address, "--providers.file.filename="+routes,
		"--global.checknewversion=false", "--global.sendanonymoususage=false", "--log.level=ERROR")
}

func (l lab) nginx() proxy {
	address := freeAddress(l.b)
	config := write(l.b, "nginx.conf", nginxConfig(fmt.Sprintf(`
upstream model { server %s; keepalive 256; keepalive_requests 100000000; }
server { listen %s; location / { proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection ""; } }`, l.model, address)))
	return l.start("nginx", address, tool(l.b, "nginx"), "-e", "stderr", "-p", filepath.Dir(config), "-c", config)
}

func nginxConfig(servers string) string {
	return `daemon off; master_process off; pid nginx.pid; events { worker_connections 1024; }
http { access_log off; keepalive_requests 100000000;
client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
` + servers + "\n}\n"
}

func (l lab) start(name, address string, command ...string) proxy {
	cmd := exec.Command("taskset", append([]string{"-c", proxyCore}, command...)...)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		l.b.Fatal(err)
	}
	l.b.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	})
	other := *l.API
	other.Address = "http://" + address
	rigtest.Eventually(l.b, func() error {
		reply, err := other.Send("POST", modelRoute, `{"instances": []}`)
		if err == nil && reply.Status != 200 {
			err = fmt.Errorf("%s answers %+v", name, reply)
		}
		return err
	})
	return proxy{name, other.Address + modelRoute, cmd.Process.Pid}
}

func pin(b *testing.B, pid int, cores string) {
	b.Helper()
	output(b, "taskset", "-a", "-p", "-c", cores, strconv.Itoa(pid))
}

func tool(b *testing.B, name string) string {
	b.Helper()
	return output(b, filepath.Join(rigtest.Root(), "internal/tools/get.sh"), name)
}

func output(b *testing.B, name string, args ...string) string {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), name, args...)
	cmd.Stderr = os.Stderr
	return strings.TrimSpace(string(rigtest.Must(cmd.Output())(b)))
}

func write(b *testing.B, name, text string) string {
	b.Helper()
	file := filepath.Join(b.TempDir(), name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	return file
}

func freeAddress(b *testing.B) string {
	b.Helper()
	listener := rigtest.Must(net.Listen("tcp", "127.0.0.1:0"))(b)
	defer listener.Close()
	return listener.Addr().String()
}

func number(b *testing.B, text string) float64 {
	b.Helper()
	return rigtest.Must(strconv.ParseFloat(text, 64))(b)
}

func quantile[T float64 | time.Duration](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

func median[T float64 | time.Duration](values []T) T { return quantile(values, 0.5) }

// verdict prints one target's line.
func verdict(met bool, format string, args ...any) {
	word := "MISSED"
	if met {
		word = "met"
	}
	fmt.Printf("  %-7s %s\n", word, fmt.Sprintf(format, args...))
}

func note(format string, args ...any) { fmt.Printf("          %s\n", fmt.Sprintf(format, args...)) }

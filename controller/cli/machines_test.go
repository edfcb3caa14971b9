package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestHostsAndGatewaysAreListedAndAHostsLogIsFollowed(t *testing.T) {
	s := newShell(t, "--advertise-url", "https://"+rigtest.FreeAddress(t))
	rigtest.Contains(t, s.run(0, "gateways"), "serves every prediction itself")
	rigtest.Contains(t, s.run(0, "hosts"), "There are no hosts")
	gateway := rigtest.StartGateway(t, s.Controller)
	s.await([]string{"gateways"}, `gateway +reporting`)

	rigtest.Create(s.API, ebb.KindPool, "basement", ebb.Pool{Hosts: new(ebb.HostsPool)})
	agent := s.Join("one", "basement", rigtest.Machine{})
	chat := s.MustDeploy(s.Endpoint("chat"), ebb.DeployedModel{
		Settings:  ebb.Settings{Model: s.Model("chat").VersionName, Pools: []string{"basement"}},
		Resources: ebb.Resources{MachineSpec: &ebb.MachineSpec{MachineType: "e2-micro"}},
	})
	s.await([]string{"hosts"}, `one +basement +ONLINE +1 `)
	rigtest.Contains(t, s.run(0, "__complete", "hosts", "drain", ""), "one\n")
	rigtest.Contains(t, s.run(0, "doctor"), "hosts, with 1 replica and 1 host online")
	gateway.Ask(chat.Parent())

	logs := s.start("logs", "chat", "-f", "--json")
	logs.await(logs.stdout, `"listening"`)
	agent.Stop(syscall.SIGTERM)
	agent.Resume()
	rigtest.Eventually(t, func() error { _, err := s.TryAsk(chat.Parent()); return err })
	s.say(chat, "after")
	id := s.Replicas(chat)[0].ID
	want := fmt.Sprintf(`{"replica":%[1]q,"line":"loading "}`+"\n"+`{"replica":%[1]q,"line":"listening"}`+"\n"+`{"replica":%[1]q,"line":"after"}`+"\n", id)
	if got := logs.await(logs.stdout, `"after"`); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestACommandIsLoggedWithItsRequestIDAndAPredictionIsNot(t *testing.T) {
	s := newShell(t, "--log-format", "json", "--log-level", "debug")
	s.Ask(s.deploy("chat", ebb.Settings{}).Parent())
	id := rigtest.Must(s.Send(http.MethodDelete, "/ebb/v1/pools/none", ""))(t).Header.Get("X-Request-Id")

	type line struct {
		Level, Method, Path string
		Status              int
		RequestID           string `json:"request_id"`
	}
	rigtest.Eventually(t, func() error {
		var lines []line
		for text := range strings.Lines(s.Log()) {
			var l line
			if err := json.Unmarshal([]byte(text), &l); err != nil || strings.Contains(text, ":predict") || strings.Contains(text, s.Token) {
				return fmt.Errorf("it logged %s", text)
			}
			lines = append(lines, l)
		}
		isRead := func(l line) bool { return l.Level == "DEBUG" && l.Method == http.MethodGet }
		if !slices.Contains(lines, line{"INFO", http.MethodDelete, "/ebb/v1/pools/none", http.StatusNotFound, id}) || !slices.ContainsFunc(lines, isRead) {
			return fmt.Errorf("request %q, or a read, is missing from %+v", id, lines)
		}
		return nil
	})
	rigtest.Contains(t, s.run(2, "agent", "--log-format", "xml"), "must be text or json")
}

package monitoringtest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var examples = filepath.Join(rigtest.Root(), "examples", "monitoring")

func read(t *testing.T, path ...string) string {
	t.Helper()
	return string(rigtest.Must(os.ReadFile(filepath.Join(path...)))(t))
}

// installation is a controller with enough going on that it exports every metric.
type installation struct {
	*rigtest.Controller
	t            *testing.T
	flex, sleepy ebb.Name
}

func start(t *testing.T) installation {
	t.Helper()
	c := rigtest.Start(t, "--advertise-url", "https://127.0.0.1:0")
	rigtest.Create(c.API, ebb.KindPool, ebb.BuiltInPool, ebb.Pool{
		MaxReplicas: 4, HourlyPrices: &ebb.Prices{Machines: map[string]float64{"n1-standard-2": 1}},
	})
	rigtest.Create(c.API, ebb.KindPool, "basement", ebb.Pool{Hosts: &ebb.HostsPool{}})
	c.Command("hosts", "token", "a", "--pool", "basement")
	rigtest.Must(client.Do[ebb.Quota](t.Context(), c.Client, client.Call{
		Method: http.MethodPost, Path: ebb.QuotaName(ebb.DefaultProject), Body: ebb.Quota{VCPUs: new(8.0)},
	}))(t)

	model, idle := c.Model("chat").VersionName, ebb.Duration(200*time.Millisecond)
	in := installation{Controller: c, t: t}
	in.flex = c.MustDeploy(c.Endpoint("flex"), ebb.DeployedModel{
		Settings: ebb.Settings{Model: model, MaxConcurrency: 1}, Resources: ebb.Resources{FlexStart: &ebb.FlexStart{MaxRuntimeDuration: ebb.Duration(time.Hour)}},
	})
	in.sleepy = c.MustDeploy(c.Endpoint("sleepy"), ebb.DeployedModel{Settings: ebb.Settings{Model: model, Scaling: ebb.Scaling{
		MinReplicaCount: new(0), ScaleToZero: &ebb.ScaleToZero{MinScaleupPeriod: idle, IdleScaledownPeriod: idle, HoldTimeout: ebb.Duration(time.Minute)},
	}}})
	in.use()
	rigtest.Eventually(t, func() error {
		if !strings.Contains(in.metrics(), "\nebb_deployment_signal{") {
			return errors.New("no signal has been read")
		}
		return nil
	})
	return in
}

// use makes a request to each deployment, of which one is held during a wake.
func (in installation) use() {
	in.AwaitReplicas(in.sleepy, 0)
	in.Ask(in.sleepy.Parent())
	in.Ask(in.flex.Parent())
}

func (in installation) metrics() string {
	return rigtest.Must(in.Send(http.MethodGet, "/metrics", ""))(in.t).Body
}

var (
	mention = regexp.MustCompile(`\b(ebb_[a-z_]+)(\{[^}]*\})?`)
	matcher = regexp.MustCompile(`([a-z]+) *[=!][=~]?\\?"`)
)

func TestWhatIsQueriedAndDocumentedIsWhatIsExported(t *testing.T) {
	in := start(t)
	page, guide := in.metrics(), read(t, rigtest.Root(), "templates/guides/monitoring.md.tmpl")
	for _, family := range regexp.MustCompile(`# TYPE (ebb_\w+)`).FindAllStringSubmatch(page, -1) {
		if !regexp.MustCompile("`" + family[1] + "[`{]").MatchString(guide) {
			t.Errorf("the guide leaves out %s", family[1])
		}
	}
	for name, text := range map[string]string{
		"the guide":  strings.ReplaceAll(guide, "ebb_api_key", "a resource"),
		"the alerts": read(t, examples, "alerts.yml"), "their tests": read(t, examples, "alerts_test.yml"),
		"the dashboard": read(t, examples, "grafana.json"),
	} {
		for _, m := range mention.FindAllStringSubmatch(text, -1) {
			series := regexp.MustCompile(`(?m)^` + m[1] + `(_count)?[{ ].*`).FindString(page)
			if series == "" {
				t.Errorf("%s: %s is not exported", name, m[1])
			}
			for _, label := range matcher.FindAllStringSubmatch(m[2], -1) {
				if label[1] != "instance" && !strings.Contains(series, label[1]+`="`) {
					t.Errorf("%s: %s has no label %s", name, m[1], label[1])
				}
			}
		}
	}

	for _, d := range []ebb.Name{in.flex, in.sleepy} {
		rigtest.Must(in.Finish(in.Undeploy(t.Context(), d)))(t)
	}
	rigtest.Eventually(t, func() error {
		if left := regexp.MustCompile(`.*deployment=.*`).FindAllString(in.metrics(), -1); left != nil {
			return fmt.Errorf("these outlast their deployments: %s", left)
		}
		return nil
	})
}

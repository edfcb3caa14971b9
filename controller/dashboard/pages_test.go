//go:build browser

package dashboard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// callSlowly keeps requests going that each take 200 ms on a replica, until the test ends.
func callSlowly(t *testing.T, c *rigtest.API, endpoint ebb.Name, callers int) {
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for t.Context().Err() == nil {
				reply, err := c.Predict(endpoint, `{"instances": [1], "parameters": {"events": 1, "intervalMS": 200, "log": "served one"}}`)
				if t.Context().Err() == nil && (err != nil || reply.Status != 200) {
					t.Errorf("a prediction got %+v, %v", reply, err)
					return
				}
			}
		})
	}
	t.Cleanup(all.Wait)
}

func deploy(c *rigtest.Controller, id string, s ebb.Settings, args ...string) ebb.Name {
	s.Model = c.Model(id, args...).VersionName
	return c.MustDeploy(c.Endpoint(id), ebb.DeployedModel{Settings: s})
}

func setQuota(t testing.TB, c *rigtest.Controller, vcpus float64) {
	call := client.Call{Method: "POST", Path: ebb.QuotaName(ebb.DefaultProject), Body: ebb.Quota{VCPUs: &vcpus}}
	rigtest.Must(client.Do[ebb.Quota](t.Context(), c.Client, call))(t)
}

func TestAnswersTheThreeQuestionsUnderLoad(t *testing.T) {
	c := rigtest.Start(t, "--scale-tick", "500ms", "--scale-window", "1m")
	rigtest.Create(c.API, ebb.KindPool, ebb.BuiltInPool, ebb.Pool{HourlyPrices: &ebb.Prices{Machines: map[string]float64{ebb.DefaultMachineType: 360}}})
	setQuota(t, c, 8)
	scaling := ebb.Scaling{MaxReplicaCount: 3, Metrics: []ebb.Metric{{Name: ebb.MetricRequests, Target: 60}}}
	d := deploy(c, "chat", ebb.Settings{Scaling: scaling, MaxConcurrency: 1}, "-start-delay", "1s")
	callSlowly(t, rigtest.StartGateway(t, c).API, d.Parent(), 15) // so the figures must cross from another process

	b := open(t, c, c.DashboardLink())
	b.await("#endpoints tbody", `chat default chat version 1 serving 3 / 3 1 to 3 [\d.]+ [\d.]+ m?s \d+ 1,080.00`)
	b.await("#pools", `local the controller's machine 3 6 – 1,080.00`)
	b.await("#quota", `vCPUs default 6 of 8`)
	b.picture("overview")
	b.click("#endpoints a")

	b.await("#why-replicas", `Why 3 replicas\? 3 / 3 ready request-counts-per-minute is [\d.]+: ceil\([\d.]+ ÷ 60\) gives \d+.*the maximum is 3`)
	b.await("#decisions", `→ 3 request-counts-per-minute`)
	b.await("#chart-replicas", `ready 3 target 3`)
	b.await("#signal-request-counts-per-minute", `measured [\d,]+ target 180`)

	b.await("#why-slow", `Requests wait in the queue: [\d.]+ m?s at p95, against [23]\d\d ms on a replica.*maximum of 3: raise max_replica_count`)
	b.await("#chart-queue", `queued 12 on replicas 3`)
	b.await("#chart-latency", `p50 [\d.]+ m?s p95 [\d.]+ m?s p99 [\d.]+ m?s`)
	b.await("#last-start", `host .* image .* model load \d(\.\d+)? s`)
	b.await("#logs", `served one`)

	b.await("#what-cost", `What runs now costs 1,080.00 an hour`)
	booked := func() (cost float64) {
		for _, u := range rigtest.Must(client.List[ebb.Usage](t.Context(), c.Client, "projects/default/usage"))(t) {
			cost += u.Cost
		}
		return cost
	}
	// The cost grows all the while, so the page's must come to lie between two readings of the project's record.
	before := booked()
	rigtest.Eventually(t, func() error {
		shown := rigtest.Must(strconv.ParseFloat(b.await("#what-cost", `([\d.]+) in the last 30 days`)[0], 64))(t)
		if after := booked(); shown < before || shown > after {
			return fmt.Errorf("the page says %v, and the usage record from %v to %v", shown, before, after)
		}
		return nil
	})
	b.picture("deployment")
	b.click("#chart-queue .plot")
	b.await("#chart-latency figcaption", `\d\d:\d\d:\d\d`)

	b.do(chromedp.EmulateViewport(390, 800))
	if evaluate[bool](b, `document.documentElement.scrollWidth > innerWidth`) {
		t.Error("the page is wider than a phone")
	}
	b.picture("phone")
}

func TestNamesAndLogLinesStayText(t *testing.T) {
	const markup = `<img class=planted src=x onerror=alert(1)></td><b class=planted>"&amp;`
	asText := regexp.QuoteMeta(markup)
	c := rigtest.Start(t)
	endpoint := rigtest.Create(c.API, ebb.KindEndpoint, "chat", ebb.Endpoint{Metadata: ebb.Metadata{DisplayName: markup}}).Name
	d := c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{DisplayName: markup, Model: c.Model("chat", "-tag", markup).VersionName}})

	b := open(t, c, c.DashboardLink())
	b.await("#endpoints tbody", asText+" default "+asText)
	planted := b.count(".planted")
	b.click("#endpoints a")
	b.await("h1", "^"+asText+"$")
	b.await("#logs", "loading "+asText)
	rigtest.Must(c.Predict(d.Parent(), `{"instances": [1], "parameters": {"log": "\u001b[31m<script class=planted>later</script>"}}`))(t)
	b.await("#logs", " <script class=planted>later</script>")

	// A crash brings the server's words into the page by another way.
	if err := rigtest.Must(os.FindProcess(c.Ask(endpoint).PID))(t).Kill(); err != nil {
		t.Fatal(err)
	}
	b.click("#failure summary")
	b.await("#failure", "a replica crashed.*"+asText)
	if planted += b.count(".planted"); planted > 0 {
		t.Errorf("%d elements were made from a name or a log line", planted)
	}
	b.picture("markup")
}

func TestShowsTroubleExpiryAndTheEnd(t *testing.T) {
	c := rigtest.Start(t)
	setQuota(t, c, 4)
	deploy(c, "calm", ebb.Settings{})
	short := deploy(c, "short", ebb.Settings{Scaling: ebb.Scaling{MinReplicaCount: new(2), RequiredReplicaCount: 1}})
	brief := c.MustDeploy(c.Endpoint("brief"), ebb.DeployedModel{
		Settings:  ebb.Settings{Model: c.Model("brief").VersionName},
		Resources: ebb.Resources{FlexStart: &ebb.FlexStart{MaxRuntimeDuration: ebb.Duration(5 * time.Hour)}},
	})

	b := open(t, c, c.DashboardLink())
	b.await("#endpoints tbody", `^short .* degraded 1 of 2 replicas ready.* brief .* expires in 4 h 5\d min.* calm`)
	b.click("button[value=troubled]")
	b.await("#endpoints tbody", `^short [^/]*/[^/]*$`)
	b.click("#endpoints a")
	b.await("#status", `1 of 2 replicas ready; quota vCPUs in project "default" is 4`)
	b.await("#what-cost", `of replica time .* Set hourly_prices`)
	b.picture("trouble")

	rigtest.Must(c.Finish(c.Undeploy(t.Context(), short)))(t)
	b.await("main", `It is not there`)
	evaluate[string](b, `location.hash = %q`, "#/"+brief)
	b.await("#facts", `Expires in 4 h 5\d min`)

	c.Stop(os.Kill)
	b.await("#connection", `No answer from the controller.*as of \d\d`)
	b.picture("outage")
	c.Resume()
	b.await("#connection", `^$`)
	rigtest.Must(c.Predict(brief.Parent(), `{"instances": [1], "parameters": {"log": "after the restart"}}`))(t)
	b.await("#logs .log", `^\S+ loading \S+ listening \S+ after the restart$`)
}

func TestWorksByKeyboardFromSignInToSignOut(t *testing.T) {
	c := rigtest.Start(t)
	deploy(c, "apple", ebb.Settings{})
	deploy(c, "pear", ebb.Settings{})

	b := open(t, c, c.Address)
	b.await("h1", "Sign in")
	b.press("wrong" + kb.Enter)
	b.await("[role=alert]", "does not accept that token")
	b.picture("sign-in")
	b.press("“quoted”" + kb.Enter)
	b.await("[role=alert]", "not a token")
	b.press(" " + c.Token + kb.Enter)
	b.await("#endpoints tbody", "apple.*pear")

	b.press("/pea")
	b.await("#endpoints tbody", "^pear")
	b.tabTo("#endpoints a")
	c.Endpoint("peach")
	b.await("#endpoints tbody", "peach") // the refresh must leave the focus where it was
	b.press(kb.Enter)
	b.await("h1", "^pear$")

	b.await("#chart-replicas", "ready 1")
	b.tabTo("#chart-replicas .plot")
	b.press(kb.Home)
	b.await("#chart-requests figcaption", `\d\d:\d\d:\d\d`) // every chart follows the one cursor
	b.picture("cursor")
	b.tabTo("#logs .log")

	dark := func() bool {
		return evaluate[bool](b, `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`)
	}
	b.prefer("dark")
	followed := dark()
	b.tabTo("#theme")
	if b.press(kb.Enter); !followed || dark() {
		t.Error("the theme must follow the system's until one is chosen")
	}

	b.tabTo("#sign-out")
	b.press(kb.Enter)
	b.await("h1", "Sign in")
	if kept := evaluate[string](b, `JSON.stringify([sessionStorage, localStorage, document.cookie, location.href])`); strings.Contains(kept+c.Log(), c.Token) {
		t.Errorf("the token is left in the log, or in %s", kept)
	}
}

func TestTheEmptyPageShowsAConfigurationThatWorks(t *testing.T) {
	c := rigtest.Start(t)
	b := open(t, c, c.DashboardLink())
	b.await("#welcome", "Deploy your first model.*EBB_ADDRESS="+c.Address)
	if address := evaluate[string](b, "location.href"); address != c.Address+"/ui/#/" {
		t.Errorf("the link leaves the address as %s", address)
	}
	b.picture("empty")

	folder := t.TempDir()
	config := strings.Replace(evaluate[string](b, `document.querySelector("#own pre").innerText`), "/path/to/server", rigtest.TestServer(t), 1)
	if err := os.WriteFile(filepath.Join(folder, "main.tf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	rigtest.Run(t, c.Terraform(folder), "apply", "-auto-approve")
	b.await("#endpoints tbody", "hello .* serving")
}

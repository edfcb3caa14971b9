package cli_test

import (
	"encoding/csv"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestWhyDoesItHaveThreeReplicas(t *testing.T) {
	s := newShell(t)
	chat := s.deploy("chat", ebb.Settings{Scaling: ebb.Scaling{MaxReplicaCount: 3, Metrics: []ebb.Metric{{Name: ebb.MetricRequests, Target: 60}}}})
	s.await([]string{"explain", "chat"}, `chat has 1 replica, because request-counts-per-minute is 0: ceil\(0 ÷ 60\) gives 1\.`)

	defer s.Load(chat.Parent())(0)
	s.await([]string{"explain", "chat"},
		`^chat has 3 replicas, because request-counts-per-minute is [\d.]+: ceil\([\d.]+ ÷ 60\) gives \d+;.* the maximum is 3\.`,
		`raise max_replica_count`, `request-counts-per-minute +\d+ +60 +\d+`, `(ago|now) +[12] → 3 +request-counts-per-minute is`)
	s.await([]string{"status"}, `1 deployment: 1 serving\. 3 replicas ready`, `chat +chat@1 +serving +3/3 +1-3 +[\d.]+ +[\d.]+m?s`)

	got := decode[struct{ Decision ebb.Decision }](s, "explain", "chat").Decision
	if got.To != 3 || got.Limit != ebb.LimitMaximum {
		t.Errorf("the decision is %+v", got)
	}
}

func TestWhyIsItSlow(t *testing.T) {
	s := newShell(t)
	// Each request takes 100 ms, and each of five callers sends the next at once.
	call := func(deployment ebb.Name) (stop func()) {
		var callers sync.WaitGroup
		var stopped atomic.Bool
		for range 5 {
			callers.Go(func() {
				for !stopped.Load() && t.Context().Err() == nil {
					_, _ = s.Predict(deployment.Parent(), `{"instances": [], "parameters": {"events": 1, "intervalMS": 100}}`) // the CLI says how they fare
				}
			})
		}
		return func() { stopped.Store(true); callers.Wait() }
	}

	stop := call(s.deploy("narrow", ebb.Settings{MaxConcurrency: 1}))
	s.await([]string{"status"}, `narrow +narrow@1 +serving +1/1 .* [\d.]+m?s +4\n`)
	s.await([]string{"describe", "narrow"}, `1 in flight and 4 queued now`, `Queue wait +p50 [\d.]+m?s, p95`, `Queue +[▁-█]+  peak 4`,
		`> Requests wait in the queue`, `> Each replica takes 1 at a time`, `> It is at its maximum of 1: raise max_replica_count`)
	stop()

	defer call(s.deploy("wide", ebb.Settings{}))()
	s.await([]string{"describe", "wide"}, `> The time is spent in the model server, 1\d\d ms on average`, `5 in flight and 0 queued`,
		`Target +1, because its minimum and its maximum are both 1`, `Last start .* for a host, .* for the image, .* to load the model`)
}

func TestWhatDidItCost(t *testing.T) {
	s := newShell(t)
	const perSecond = 1
	rigtest.Create(s.API, ebb.KindPool, "local", ebb.Pool{HourlyPrices: &ebb.Prices{Machines: map[string]float64{"n1-standard-2": perSecond * 3600}}})
	deploy := func(id string, labels ebb.Labels) ebb.Name {
		endpoint := rigtest.Create(s.API, ebb.KindEndpoint, id, ebb.Endpoint{Metadata: ebb.Metadata{Labels: labels}})
		return s.MustDeploy(endpoint.Name, ebb.DeployedModel{Settings: ebb.Settings{Model: s.Model(id).VersionName}})
	}
	deploy("chat", ebb.Labels{"team": "search"})
	asked := time.Now()
	trial := deploy("trial", ebb.Labels{"team": "-1-2"})
	deployed := time.Now()
	s.await([]string{"describe", "trial"}, `Now +3600.00 an hour`, `30 days +\d+\.\d+, for [\d.]+m?s of replica time`)
	atLeast := time.Since(deployed)
	rigtest.Must(s.Finish(s.Undeploy(t.Context(), trial)))(t)
	atMost := time.Since(asked)
	rigtest.Must(client.Do[struct{}](t.Context(), s.Client, client.Call{Method: "DELETE", Path: trial.Parent()}))(t)

	s.await([]string{"usage"}, `^The cost in \d{4}-\d\d \(UTC\) is \d+\.\d+, for`, `\nchat +chat +[\d.]+ +[\d.]+ +\d+%`, `default/trial/\d+ \(gone\) +trial`)
	if only := s.run(0, "usage", "chat"); strings.Contains(only, "trial") {
		t.Errorf("one endpoint's usage holds another's:\n%s", only)
	}

	// The label outlives its endpoint, and is no formula in a spreadsheet.
	records := rigtest.Must(csv.NewReader(strings.NewReader(s.run(0, "usage", "--period", "all", "--by", "label:team", "--csv"))).ReadAll())(t)
	header := strings.Join(records[0], ",")
	if len(records) != 3 || header != "label:team,replica_hours,accelerator_hours,cost" || records[1][0] != "search" || records[2][0] != "'-1-2" {
		t.Fatalf("the records are %q", records)
	}
	hours, cost := rigtest.Must(strconv.ParseFloat(records[2][1], 64))(t), rigtest.Must(strconv.ParseFloat(records[2][3], 64))(t)
	if cost < perSecond*atLeast.Seconds() || cost > perSecond*atMost.Seconds() || math.Abs(hours*3600*perSecond-cost) > 0.01 {
		t.Errorf("%v hours cost %v, and the replica ran for between %s and %s", hours, cost, atLeast, atMost)
	}

	rigtest.Contains(t, s.run(0, "usage", "--period", "2001"), "Nothing has run in 2001")
	rigtest.Contains(t, s.run(2, "usage", "--period", "January"), "is not a year, month or day")
	rigtest.Contains(t, s.run(2, "usage", "--by", "team"), "label:KEY")
}

package reconcile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// exported returns the page of metrics, without the label of the one deployment.
func exported(w *looptest.World, d ebb.Name) string {
	var page strings.Builder
	for _, family := range looptest.Must(w.Metrics.Gather())(w) {
		looptest.Must(expfmt.MetricFamilyToText(&page, family))(w)
	}
	label := fmt.Sprintf("deployment=%q", d)
	return strings.NewReplacer("{"+label+"}", "", label+",", "", ","+label, "").Replace(page.String())
}

func TestAnOperatorsWakeIsTimedAndHoldsOffSleep(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(sleepy(2))))
		w.Pass(11 * time.Minute)
		w.Expect(d, 0, 0)
		undeploys := float64(w.Get(d).Status.ZeroSince.Add(ebb.MaxTimeAtZero).Unix())
		rigtest.Contains(t, exported(w, d), "ebb_deployment_wakes_total 0\n", fmt.Sprintln("ebb_deployment_expiry_timestamp_seconds", undeploys))

		looptest.Must(w.Wake(t.Context(), d, noOptions))(w)
		w.Pass(start)
		w.Expect(d, 1, 1)
		rigtest.Contains(t, lastDecision(t, w, d).Reason, "an operator called for it")

		w.Pass(9 * time.Minute)
		looptest.Must(w.Wake(t.Context(), d, noOptions))(w)
		w.Pass(9 * time.Minute)
		w.Expect(d, 1, 1)
		rigtest.Contains(t, exported(w, d), "ebb_deployment_wakes_total 1\n", "ebb_wake_duration_seconds_sum 20\n", "ebb_wake_duration_seconds_count 1\n")
		w.Pass(2 * time.Minute)
		w.Expect(d, 0, 0)
	})
}

func TestMetricsSayWhatHoldsADeploymentBack(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		looptest.Must(w.CreateQuota(t.Context(), ebb.QuotaName("ml"), ebb.Quota{VCPUs: new(4.0)}, noOptions))(w)
		d := w.Succeed(w.Submit(scaled(bounds(1, 5))))
		rigtest.Contains(t, exported(w, d), `ebb_deployment_blocked{cause="quota"} 0`, "ebb_deployment_min_replicas 1\n", "ebb_deployment_max_replicas 5\n")

		w.SetCPU(90)
		w.Pass(time.Minute + start)
		rigtest.Contains(t, exported(w, d), "ebb_deployment_ready_replicas 2\n", "ebb_deployment_target_replicas 3\n",
			`ebb_deployment_blocked{cause="quota"} 1`, `ebb_deployment_blocked{cause="capacity"} 0`, `ebb_deployment_signal{metric="cpu-usage"} 90`,
			`ebb_deployment_signal_target{metric="cpu-usage"} 60`, `ebb_deployment_signal_unknown{metric="cpu-usage"} 0`)

		w.SetSignal(ebb.MetricCPU, func(int) scaling.Reading { return scaling.Reading{Problem: "it is stale"} })
		w.Fake.Kill(ids(w.Running(d))[0], "it ran out of memory")
		w.Pass(tick)
		page := exported(w, d)
		rigtest.Contains(t, page, `ebb_deployment_signal_unknown{metric="cpu-usage"} 1`, "ebb_deployment_replica_failures_total 1\n")
		if slices.ContainsFunc(strings.Split(page, "\n"), func(line string) bool { return strings.HasPrefix(line, "ebb_deployment_signal{") }) {
			t.Errorf("a signal that is unknown has a value:\n%s", page)
		}
	})
}

package provider_test

import (
	"regexp"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
)

func TestEquivalentSpellingsMakeNoDiff(t *testing.T) {
	w := start(t)
	spelt := func(period, metric, day, timeout, machine string) string {
		return model("chat") + endpoint + deployment("chat", withSpec, `timeouts = { create = "`+timeout+`" }`, `machine_spec = { machine_type = "`+machine+`" }`) +
			spec("s", "min_replica_count = 0", `scale_to_zero = { idle_scaledown_period = "`+period+`" }`,
				`metrics = [{ name = "`+metric+`" }, { name = "depth", target = 0.1, labels = { q = "a" } }]`,
				`schedules = [{ days = ["`+day+`"], start = "08:00", end = "08:01", time_zone = "UTC", min_replica_count = 1 }]`)
	}
	long := spelt("300s", "aiplatform.googleapis.com/prediction/online/cpu/utilization", "Mon", "1800s", "E2-Micro")
	short := spelt("5m", "CPU-usage", "mon", "30m", "e2-micro")
	w.run(
		resource.TestStep{Config: long},
		importsCleanly("ebb_autoscaling_spec.s"),
		resource.TestStep{Config: short, PlanOnly: true},
		resource.TestStep{Config: short},
		importsCleanly("ebb_autoscaling_spec.s"),
	)
}

func TestWritingOutADefaultTouchesNoDeployment(t *testing.T) {
	start(t).run(
		resource.TestStep{Config: stack()},
		resource.TestStep{Config: stack("max_replica_count = 1", "scale_to_zero = {}"), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionNoop)},
	)
}

func TestMinimumOfZeroIsAValueLikeAnyOther(t *testing.T) {
	w := start(t)
	zero := stack("min_replica_count = 0", "max_replica_count = 2", `scale_to_zero = { min_scaleup_period = "100ms", idle_scaledown_period = "100ms" }`)
	reaches := func(n int) resource.TestCheckFunc { return do(func() { w.AwaitReplicas(w.only().Name, n) }) }
	w.run(
		resource.TestStep{Config: zero, Check: all(has("ebb_autoscaling_spec.s", "min_replica_count", "0"), reaches(0))},
		importsCleanly("ebb_autoscaling_spec.s"),
		importsCleanly(deployed),
		resource.TestStep{
			Config: stack("min_replica_count = 2"), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionUpdate),
			Check: has(deployed, "available_replica_count", "2"),
		},
		resource.TestStep{Config: zero, ConfigPlanChecks: plans(deployed, plancheck.ResourceActionUpdate), Check: reaches(0)},
	)
}

func TestDemandAndSchedulesChangeADeploymentInPlace(t *testing.T) {
	w := start(t)
	always := `schedules = [{ start = "00:00", end = "24:00", time_zone = "Pacific/Chatham", min_replica_count = 2 }]`
	demand := func(settings string) string {
		return stack("max_replica_count = 3", always, "demand = { "+settings+" }")
	}
	w.run(
		resource.TestStep{Config: demand("concurrency = 8, miss_budget = 2"), ExpectError: regexp.MustCompile("must be a share")},
		resource.TestStep{Config: stack()},
		resource.TestStep{
			Config: demand("concurrency = 8"), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionUpdate),
			Check: do(func() { w.AwaitReplicas(w.only().Name, 2) }),
		},
		importsCleanly("ebb_autoscaling_spec.s"),
		resource.TestStep{Config: demand(`concurrency = 8, max_wait = "1s", miss_budget = 0.01`), ConfigPlanChecks: plans(deployed, plancheck.ResourceActionNoop)},
		importsCleanly("ebb_autoscaling_spec.s"),
	)
}

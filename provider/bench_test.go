package provider_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// BenchmarkApply times whole runs of the Terraform CLI against a new controller, for a model that takes a second to start.
func BenchmarkApply(b *testing.B) {
	for _, n := range []int{1, 20, 200} {
		b.Run(fmt.Sprint(n, "-deployments"), func(b *testing.B) {
			w := world{rigtest.Start(b, "--scale-tick", "15s", "--scale-window", "5m"), b}
			tf := w.Terraform(w.folder(model("chat", "-start-delay", "1s") + endpoint + spec("s", "max_replica_count = 4") +
				deployment("chat", withSpec, fmt.Sprint("count = ", n), `display_name = "chat-${count.index}"`)))
			took := map[string]time.Duration{}
			run := func(unit string, args ...string) {
				begin := time.Now()
				rigtest.Run(b, tf, append(args, "-parallelism=200")...)
				took[unit] += time.Since(begin)
			}
			for b.Loop() {
				run("apply-s", "apply", "-auto-approve")
				run("plan-s", "plan", "-detailed-exitcode")
				run("destroy-s", "destroy", "-auto-approve")
			}
			for unit, total := range took {
				b.ReportMetric(total.Seconds()/float64(b.N), unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

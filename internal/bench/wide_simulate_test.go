package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// trySimulate replays requests that swell and ebb with the day, about one a second, under each policy.
func trySimulate(t trial) {
	var trace strings.Builder
	trace.WriteString("t,service\n")
	random, at := rand.New(rand.NewPCG(seed, 0)), 0.0
	for range 100_000 * t.scale {
		at += random.ExpFloat64() / (1.1 + math.Sin(at*2*math.Pi/86400))
		fmt.Fprintf(&trace, "%.3f,%.3f\n", at, 0.05+10*random.ExpFloat64())
	}
	file := write(t.B, "trace.csv", trace.String())
	for _, policy := range []string{"vertex", "demand"} {
		c, printed := measureCommand(t.B, "simulate", "--trace", file, "--policy", policy, "--json")
		rigtest.Contains(t, printed, "replica_hours")
		t.record("Simulate 100,000 requests, `"+policy+"` policy", viaCLI, c)
	}
}

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// The model's own start is taken to be its sleep alone, so the time to load its program counts against Ebb.
func BenchmarkWake(b *testing.B) {
	c := rigtest.Start(b, "--scale-tick", "15s", "--scale-window", "5m")
	fmt.Println("Time that a wake adds to a held request (target: a median of at most 50 ms)")
	for i, start := range []time.Duration{500 * time.Millisecond, time.Second, 2 * time.Second} {
		id, idle := fmt.Sprint("m", i), ebb.Duration(100*time.Millisecond)
		endpoint := c.Endpoint(id)
		deployment := c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{
			Model: c.Model(id, "-start-delay", start.String()).VersionName,
			Scaling: ebb.Scaling{MinReplicaCount: new(0), ScaleToZero: &ebb.ScaleToZero{
				MinScaleupPeriod: idle, IdleScaledownPeriod: idle, HoldTimeout: ebb.Duration(time.Minute),
			}},
		}})
		var added []time.Duration
		for range 5 {
			c.AwaitReplicas(deployment, 0)
			asked := time.Now()
			c.Ask(endpoint)
			added = append(added, (time.Since(asked) - start).Round(100*time.Microsecond))
		}
		verdict(median(added) <= 50*time.Millisecond, "a start of %s: median %s, worst %s", start, median(added), quantile(added, 1))
	}
}

//go:build hosts

package docker_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// BenchmarkWake times a request to a deployment at zero, through the gateway, until its prediction. In turn with
// that it times `docker run` of the same image until the server's first answer. It reports the medians.
func BenchmarkWake(b *testing.B) {
	c := rigtest.Start(b)
	model := rigtest.Create(c.API, ebb.KindModel, "m", ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{Image: image}}})
	endpoint, soon := c.Endpoint("e"), ebb.Duration(100*time.Millisecond)
	deployment := c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName, Scaling: ebb.Scaling{
		MinReplicaCount: new(0),
		ScaleToZero:     &ebb.ScaleToZero{MinScaleupPeriod: soon, IdleScaledownPeriod: soon, HoldTimeout: ebb.Duration(time.Minute)},
	}}})
	c.AwaitReplicas(deployment, 0)

	var wakes, runs []time.Duration
	for b.Loop() {
		begin := time.Now()
		c.Ask(endpoint)
		wakes = append(wakes, time.Since(begin))
		c.AwaitReplicas(deployment, 0)

		begin = time.Now()
		id := cli(b, "run", "--detach", "--publish", "127.0.0.1:18080:8080", "--env", "AIP_HTTP_PORT=8080", image)
		rigtest.Eventually(b, func() error {
			resp, err := http.Post("http://127.0.0.1:18080/", "application/json", nil)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		})
		runs = append(runs, time.Since(begin))
		cli(b, "rm", "--force", id)
	}
	wake, run := medianMillis(wakes), medianMillis(runs)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(wake, "wake-ms")
	b.ReportMetric(run, "docker-run-ms")
	b.ReportMetric(wake/run, "ratio")
}

func medianMillis(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
}

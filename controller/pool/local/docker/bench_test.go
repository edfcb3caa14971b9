//go:build hosts

package docker_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// BenchmarkWake times a request to a deployment at zero, through the gateway, until its prediction. In turn with
// that it times `docker run` of the same image until the server's first answer, on Docker's default network
// and on the one that replicas use, for which the engine also sets up a name server. It reports the medians.
func BenchmarkWake(b *testing.B) {
	c := rigtest.Start(b)
	model := rigtest.Create(c.API, ebb.KindModel, "m", ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{Image: image}}})
	endpoint, soon := c.Endpoint("e"), ebb.Duration(100*time.Millisecond)
	deployment := c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName, Scaling: ebb.Scaling{
		MinReplicaCount: new(0),
		ScaleToZero:     &ebb.ScaleToZero{MinScaleupPeriod: soon, IdleScaledownPeriod: soon, HoldTimeout: ebb.Duration(time.Minute)},
	}}})
	c.AwaitReplicas(deployment, 0)

	var wakes, runs, runsOnNetwork []time.Duration
	for b.Loop() {
		begin := time.Now()
		c.Ask(endpoint)
		wakes = append(wakes, time.Since(begin))
		c.AwaitReplicas(deployment, 0)

		runs, runsOnNetwork = append(runs, timeRun(b, "bridge")), append(runsOnNetwork, timeRun(b, docker.Network))
	}
	wake, run := medianMillis(wakes), medianMillis(runs)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(wake, "wake-ms")
	b.ReportMetric(run, "docker-run-ms")
	b.ReportMetric(wake/run, "ratio")
	b.ReportMetric(medianMillis(runsOnNetwork), "same-network-ms")
	b.ReportMetric(wake/medianMillis(runsOnNetwork), "same-network-ratio")
}

func timeRun(b *testing.B, network string) time.Duration {
	begin := time.Now()
	id := cli(b, "run", "--detach", "--network", network, "--publish", "127.0.0.1:18080:8080", "--env", "AIP_HTTP_PORT=8080", image)
	defer cli(b, "rm", "--force", id)
	rigtest.Eventually(b, func() error {
		resp, err := http.Post("http://127.0.0.1:18080/", "application/json", nil)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
	return time.Since(begin)
}

func medianMillis(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
}

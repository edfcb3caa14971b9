package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// Every deployment has really run, so it has decisions and usage. Five stay up, and the others have gone to zero.
func BenchmarkCommandLine(b *testing.B) {
	const awake, budget = 5, 500 * time.Millisecond
	c := rigtest.Start(b, "--scale-tick", "15s", "--scale-window", "5m")
	model, idle := c.Model("chat").VersionName, ebb.Duration(100*time.Millisecond)
	timed := func(what string, do func()) {
		var times []time.Duration
		for range 9 {
			began := time.Now()
			do()
			times = append(times, time.Since(began).Round(time.Millisecond))
		}
		verdict(median(times) <= budget, "%-34s median %s, worst %s", what, median(times), quantile(times, 1))
	}

	deployed := 0
	for _, size := range []int{10, 100, 1000} {
		var deploys errgroup.Group
		for deploys.SetLimit(8); deployed < size; deployed++ {
			d := ebb.DeployedModel{Settings: ebb.Settings{Model: model}}
			if deployed >= awake {
				d.Scaling = ebb.Scaling{MinReplicaCount: new(0), ScaleToZero: &ebb.ScaleToZero{MinScaleupPeriod: idle, IdleScaledownPeriod: idle}}
			}
			endpoint := c.Endpoint(fmt.Sprint("chat-", deployed))
			deploys.Go(func() error {
				_, err := c.Finish(c.Deploy(b.Context(), endpoint, d, 0))
				return err
			})
		}
		if err := deploys.Wait(); err != nil {
			b.Fatal(err)
		}
		rigtest.Eventually(b, func() error {
			if status := c.Command("status"); !strings.Contains(status, fmt.Sprintf("%d serving, %d asleep.", awake, size-awake)) {
				return fmt.Errorf("%.100s", status)
			}
			return nil
		})

		fmt.Printf("The command line with %d deployments, from the start of the process to its exit (target: a median of at most %s)\n", size, budget)
		for _, command := range []string{
			"status", "describe chat-0", "explain chat-0", "logs chat-0", "predict chat-0 -i 1", "usage", "usage --by label:team --csv", "__complete describe c",
		} {
			timed("ebb "+command, func() { c.Command(strings.Fields(command)...) })
		}
		var page string
		timed("GET /metrics", func() { page = rigtest.Must(c.Send(http.MethodGet, "/metrics", ""))(b).Body })
		note("%d series", strings.Count(page, "\nebb_"))
	}
}

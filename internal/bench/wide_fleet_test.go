package bench

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const fleetConfig = `
resource "ebb_model" "m" {
  name      = "m"
  container = { command = [%q], args = ["-start-delay", "1s"] }
}
resource "ebb_autoscaling_spec" "s" {
  name              = "s"
  max_replica_count = 4
}
resource "ebb_endpoint" "e" {
  count = %d
  name  = "chat-${count.index}"
}
resource "ebb_deployed_model" "d" {
  count            = length(ebb_endpoint.e)
  endpoint         = ebb_endpoint.e[count.index].id
  model            = ebb_model.m.version_name
  autoscaling_spec = ebb_autoscaling_spec.s.revision
}
`

// tryFleet takes deployments through their life. Each has its own endpoint, and a model that takes a second to start.
func tryFleet(t trial) {
	s, n := t.serve(), 20*t.scale
	tf := s.terraform(fmt.Sprintf(fleetConfig, rigtest.TestServer(t), n))
	run := func(job, want string, args ...string) {
		s.once(job, viaTerraform, func() { rigtest.Contains(t, rigtest.Run(t, tf, append(args, "-parallelism=200")...), want) })
	}
	run("Plan 20 new deployments", fmt.Sprintf("%d to add", 2*n+2), "plan")
	run("Deploy 20", fmt.Sprintf("%d added", 2*n+2), "apply", "-auto-approve")
	run("Plan 20, with no change", "No changes", "plan")
	s.once("Idle for a tick, with 20", "None", func() { time.Sleep(scaling.DefaultTick) })
	s.viewFleet(n)
	run("Undeploy 20", fmt.Sprintf("%d destroyed", 2*n+2), "destroy", "-auto-approve")

	// The same without Terraform, which shows the controller's part.
	model, endpoints, deployments := s.c.Model("again", "-start-delay", "1s").VersionName, make([]ebb.Name, n), make([]ebb.Name, n)
	for i := range endpoints {
		endpoints[i] = s.c.Endpoint(fmt.Sprint("again-", i))
	}
	all := func(job string, start func(i int) (ebb.Operation, error)) {
		s.once(job, viaAPI, func() {
			operations := make([]ebb.Operation, n)
			t.inParallel(n, func(i int) (err error) {
				operations[i], err = start(i)
				return err
			})
			for i, op := range operations {
				deployments[i] = rigtest.Must(s.c.Finish(op, nil))(t)
			}
		})
	}
	all("Deploy 20", func(i int) (ebb.Operation, error) {
		return s.c.Deploy(t.Context(), endpoints[i], ebb.DeployedModel{Settings: ebb.Settings{Model: model}}, 0)
	})
	all("Undeploy 20", func(i int) (ebb.Operation, error) { return s.c.Undeploy(t.Context(), deployments[i]) })
}

func (s served) viewFleet(n int) {
	const job, collection = "List 20 deployments", "projects/default/deployedModels"
	found := func(got int) { s.expect("deployments", got, n) }
	s.repeated(job, viaAPI, func() { found(s.count("/ebb/v1/"+collection, url.Values{})) })
	s.repeated(job, viaREST, func() { found(strings.Count(s.get(restHere+"/endpoints"), `"dedicatedResources"`)) })
	ctx, conn := s.dial()
	s.repeated(job, viaGRPC, func() {
		found(len(rigtest.Must(pb.NewEndpointServiceClient(conn).ListEndpoints(ctx, &pb.ListEndpointsRequest{Parent: here}))(s).Endpoints))
	})
	s.repeated(job, viaCLI, func() { rigtest.Contains(s, s.c.Command("status"), fmt.Sprint(n, " serving")) })
	s.repeated(job, viaDashboard, func() { found(strings.Count(s.get("/ebb/v1/overview"), `/deployedModels/`)) })
	s.readData(job, "deployed_models", n)

	one := "/ebb/v1/" + string(rigtest.Must(client.List[ebb.DeployedModel](s.Context(), s.c.Client, collection))(s)[0].Name)
	s.repeated("Show one deployment of 20", viaCLI, func() { s.c.Command("describe", "chat-0") })
	s.repeated("Show one deployment of 20", viaDashboard, func() {
		for _, part := range []string{"", "/live", "/decisions?page_size=1000", "/usage", "/history", "/logs/follow?lines=100"} {
			s.get(one + part)
		}
	})
}

// readData times a plan that reads a plural data source.
func (s served) readData(job, plural string, want int) {
	tf := s.terraform(fmt.Sprintf("data \"ebb_%[1]s\" \"all\" {}\noutput \"found\" { value = length(data.ebb_%[1]s.all.%[1]s) }\n", plural))
	s.once(job, viaTerraform, func() { rigtest.Contains(s, rigtest.Run(s, tf, "plan"), fmt.Sprintf("found = %d ", want)) })
}

//go:build postgres

package vertex_test

import (
	"testing"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestAStandbyPassesCallsOnToTheLeader(t *testing.T) {
	t.Parallel()
	standby := rigtest.Start(t, "--database-url", rigtest.StartPostgres(t).URL).StartPeer()
	for _, rest := range []bool{true, false} {
		g := dial(t, standby.Credentials, rest)
		create := &pb.CreateEndpointRequest{Parent: here, Endpoint: &pb.Endpoint{DisplayName: "x", DedicatedEndpointEnabled: true}}
		e := rigtest.Must(rigtest.Must(g.CreateEndpoint(t.Context(), create))(t).Wait(t.Context()))(t)
		equal(t, "http://"+e.DedicatedEndpointDns, standby.Address)
		create.EndpointId = ebb.Name(e.Name).ID()
		_, err := g.CreateEndpoint(t.Context(), create)
		fails(t, err, ebb.AlreadyExists, e.Name)
	}
}

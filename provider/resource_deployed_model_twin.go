package provider

import (
	"context"
	"fmt"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// siblings remembers what each endpoint held when this apply first deployed to it.
type siblings struct{ byEndpoint sync.Map }

func (s *siblings) of(ctx context.Context, c *client.Client, endpoint ebb.Name) []ebb.DeployedModel {
	stored, _ := s.byEndpoint.LoadOrStore(endpoint, sync.OnceValue(func() []ebb.DeployedModel {
		all, _ := client.List[ebb.DeployedModel](ctx, c, ebb.KindDeployment.In(endpoint)) // the deploy reports what matters
		return all
	}))
	list, _ := stored.(func() []ebb.DeployedModel)
	return list()
}

// warnOfTwin points out what a killed apply may have left behind. It is never adopted: in a replacement the twin is
// the live deployment, which Terraform is about to delete.
func (r *deploymentResource) warnOfTwin(ctx context.Context, plan deploymentState, diags *diag.Diagnostics) {
	wanted := plan.toAPI()
	for _, d := range r.siblings.of(ctx, r.client, plan.Endpoint) {
		if d.DisplayName != wanted.DisplayName || d.Model != wanted.Model || d.Machine() != wanted.Machine() || d.Ended() {
			continue
		}
		if _, err := client.Get[ebb.DeployedModel](ctx, r.client, d.Name); err == nil { // this apply may have removed it since
			diags.AddWarning("The endpoint has another deployment like this one", fmt.Sprintf(
				"%s has the same display_name, model version and machine. That is expected if this one replaces it, or if you meant to have both. "+
					"Otherwise an apply that was killed may have left it; undeploy it, or import it:\n\n  terraform import ebb_deployed_model.NAME %s", d.Name, d.Name))
			return
		}
	}
}

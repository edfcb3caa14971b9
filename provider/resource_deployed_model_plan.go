package provider

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (r *deploymentResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if r.session == nil {
		return
	}
	if req.Plan.Raw.IsNull() {
		if r.online() {
			r.forecast.dropDeployment(ctx, r.client, idOf(req.State.Raw), &resp.Diagnostics)
		}
		return
	}
	settle(req, resp)
	plan, ok := r.decode(ctx, resp.Plan.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	if req.State.Raw.IsNull() {
		r.planScaling(ctx, plan, resp)
		return
	}
	state, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics)
	if !ok {
		return
	}

	resp.RequiresReplace = replacedBy(state, plan, resp.Plan.Raw)
	replace := len(resp.RequiresReplace) > 0
	switch {
	case state.State == ebb.Undeploying, state.State == ebb.Expired && plan.RecreateOnExpiry:
		resp.RequiresReplace.Append(path.Root("state"))
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("state"), types.StringUnknown())...)
	case state.State == ebb.Expired && replace:
		resp.Diagnostics.AddWarning("An expired deployment will run again",
			fmt.Sprintf("%s has expired, but this change replaces it, which starts a new deployment.", state.ID))
	case state.State == ebb.Expired:
		resp.Diagnostics.AddWarning("Deployment has expired",
			fmt.Sprintf("%s %s. It serves nothing. Apply with -replace to run it again, set recreate_on_expiry, or remove it.", state.ID, state.StatusMessage))
	case replace:
		resp.Diagnostics.AddWarning("A serving deployment will be replaced", fmt.Sprintf(
			"%s is replaced because %s changes, or is unknown until apply. "+
				"Unless it or its ebb_traffic_split has lifecycle { create_before_destroy = true }, "+
				"it stops serving before the new one is ready. With that, both need room at the same time.", state.ID, resp.RequiresReplace[0]))
	}
	if replace = len(resp.RequiresReplace) > 0; replace || state.State != ebb.Expired {
		r.planScaling(ctx, plan, resp)
	}
	// Terraform plans a replacement again as a new resource, and shows no warning from that second round.
	if replace && r.online() {
		r.forecast.dropDeployment(ctx, r.client, state.ID, &resp.Diagnostics)
	}
}

// replacedBy returns the attributes whose change needs a new deployment. It goes by meaning: writing out the
// default machine type replaces nothing.
func replacedBy(state, plan deploymentState, planned tftypes.Value) (paths path.Paths) {
	before, after := state.toAPI(), plan.toAPI()
	for name, changed := range map[string]bool{
		"endpoint":     state.Endpoint != plan.Endpoint,
		"machine_spec": before.Machine() != after.Machine(),
		"spot":         before.Spot != after.Spot,
		"flex_start":   *cmp.Or(before.FlexStart, &ebb.FlexStart{}) != *cmp.Or(after.FlexStart, &ebb.FlexStart{}),
	} {
		if changed || !known(planned, name) {
			paths.Append(path.Root(name))
		}
	}
	if before.Automatic != after.Automatic || !members(planned)["automatic_resources"].IsKnown() {
		paths.Append(path.Root("automatic_resources"))
	}
	return paths
}

// planScaling checks the deployment together with its spec's values, and against the quota.
func (r *deploymentResource) planScaling(ctx context.Context, plan deploymentState, resp *resource.ModifyPlanResponse) {
	r.warnOfMissingPools(ctx, plan, &resp.Diagnostics)
	if !known(resp.Plan.Raw, "autoscaling_spec", "automatic_resources", "machine_spec", "spot", "flex_start") {
		return
	}
	d := plan.toAPI()
	if d.AutoscalingSpec != "" {
		var seen bool
		if d.Scaling, seen = r.forecast.revisions.get(d.AutoscalingSpec); !seen {
			return // another workspace's spec
		}
		reportViolations(&resp.Diagnostics, resp.Plan.Raw, d.Validate())
	}
	if endpoint, seen := r.forecast.endpoints.get(plan.Endpoint); seen {
		if err := endpoint.Admit(plan.ID, ebb.Config{Settings: d.Settings}); err != nil {
			resp.Diagnostics.AddAttributeError(path.Root("endpoint"), "Invalid endpoint", err.Error())
		}
	}
	if project := cmp.Or(plan.Endpoint.Project(), d.AutoscalingSpec.Project(), r.project.ValueString()); project != "" && r.online() {
		r.forecast.planDeployment(ctx, r.client, project, plan.ID, d.MaxClaim(), &resp.Diagnostics)
	}
}

// warnOfMissingPools can only warn: a pool that is named by a plain string may be planned after the deployment.
func (r *deploymentResource) warnOfMissingPools(ctx context.Context, plan deploymentState, diags *diag.Diagnostics) {
	for i, id := range plan.Pools {
		name := ebb.KindPool.Name("", id)
		if _, seen := r.forecast.pools.get(name); seen || id == "" || id == ebb.BuiltInPool || !r.online() {
			continue
		}
		if _, err := client.Get[ebb.Pool](ctx, r.client, name); ebb.CodeOf(err) == ebb.NotFound {
			diags.AddAttributeWarning(path.Root("pools").AtListIndex(i), "No such pool",
				fmt.Sprintf("Pool %q does not exist, so the apply will fail unless it is created first. Refer to it as ebb_pool.NAME.name.", id))
		}
	}
}

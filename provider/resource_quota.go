package provider

import (
	"context"
	"net/http"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type quotaState struct {
	ID               ebb.Name       `tfsdk:"id"`
	Project          string         `tfsdk:"project"`
	VCPUs            *float64       `tfsdk:"vcpus"`
	GPUs             map[string]int `tfsdk:"gpus"`
	PreemptibleVCPUs *float64       `tfsdk:"preemptible_vcpus"`
	PreemptibleGPUs  map[string]int `tfsdk:"preemptible_gpus"`
}

func newQuotaResource() managed {
	r := &document[quotaState, ebb.Quota]{
		base: base[quotaState]{
			typeName: "ebb_quota", schema: quotaSchema(), kind: ebb.KindProject, suffix: "/quota",
			validate: func(q quotaState) ebb.Violations { return q.toAPI().Validate() },
		},
		toAPI: quotaState.toAPI,
		fromAPI: func(q ebb.Quota) quotaState {
			return quotaState{q.Name, q.Name.Project(), q.VCPUs, q.GPUs, q.PreemptibleVCPUs, q.PreemptibleGPUs}
		},
		create: func(q quotaState) (client.Call, ebb.Name) {
			name := ebb.QuotaName(q.Project)
			return client.Call{Method: http.MethodPost, Path: name, Body: q.toAPI()}, name
		},
	}
	r.plan = func(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
		if !r.online() || req.Plan.Raw.IsNull() || !req.Config.Raw.IsFullyKnown() || !known(resp.Plan.Raw, "project") {
			return
		}
		if plan, ok := r.decode(ctx, resp.Plan.Raw, &resp.Diagnostics); ok {
			r.forecast.planQuota(ctx, r.client, plan.toAPI(), &resp.Diagnostics)
		}
	}
	return r
}

func quotaSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "Caps what a project runs at one time, starting and draining replicas included. " +
			"What it leaves out has no limit. Lowering it stops nothing; new replicas are refused until they fit.",
		Attributes: attributes{
			"id":      constant("The full name, `" + string(ebb.QuotaName("{project}")) + "`."),
			"project": namePart(ebb.KindProject, false, "Defaults to the provider's."),
			"vcpus":   schema.Float64Attribute{Optional: true, MarkdownDescription: "The vCPUs of the replicas' machine types."},
			"gpus":    optionalMap(types.Int64Type, "GPUs, by accelerator type.", spelling(ebb.AcceleratorName)),
			"preemptible_vcpus": schema.Float64Attribute{
				Optional: true, MarkdownDescription: "The same for spot and flex-start deployments, which do not count toward `vcpus`.",
			},
			"preemptible_gpus": optionalMap(types.Int64Type,
				"The same for spot and flex-start deployments, which do not count toward `gpus`.", spelling(ebb.AcceleratorName)),
		},
	}
}

func (q quotaState) toAPI() ebb.Quota {
	return ebb.Quota{
		Name: ebb.QuotaName(q.Project), VCPUs: q.VCPUs, GPUs: q.GPUs,
		PreemptibleVCPUs: q.PreemptibleVCPUs, PreemptibleGPUs: q.PreemptibleGPUs,
	}
}

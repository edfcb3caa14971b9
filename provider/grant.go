package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	roleDoc     = "One of `admin`, `deployer`, `viewer`, `invoker` and `gateway`; see [Access](../guides/access.md)."
	endpointDoc = "The `id` of the one endpoint that an invoker may call."
)

// granted converts to and from ebb.Grant.
type granted struct {
	Role     ebb.Role `tfsdk:"role"`
	Project  string   `tfsdk:"project"`
	Endpoint ebb.Name `tfsdk:"endpoint"`
}

func grantAttributes() attributes {
	const replaces = " Changing it replaces the resource."
	replace := stringplanmodifier.RequiresReplace()
	return attributes{
		"role": schema.StringAttribute{Required: true, MarkdownDescription: roleDoc + replaces, PlanModifiers: []planmodifier.String{replace}},
		"project": schema.StringAttribute{
			Optional: true, Computed: true, PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown(), replace},
			MarkdownDescription: "Where the role holds, or `" + ebb.AllProjects + "` for all projects and the installation itself. " +
				"Defaults to the endpoint's project, and then to the provider's." + replaces,
		},
		"endpoint": optionalString(endpointDoc+replaces, replace),
	}
}

// toAPI fills in a project that is left to the plan, so that the rest can be validated.
func (g granted) toAPI() ebb.Grant {
	switch {
	case g.Project != "":
	case g.Endpoint != "":
		g.Project = g.Endpoint.Project()
	case g.Role == ebb.RoleGateway:
		g.Project = ebb.AllProjects
	default:
		g.Project = ebb.DefaultProject
	}
	return ebb.Grant(g)
}

// planGrant has a project that is left out follow the endpoint or the role, where one of them decides it.
func planGrant(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	config := req.Config.Raw
	if config.IsNull() || !members(config)["project"].IsNull() {
		return
	}
	project := types.StringUnknown()
	switch g := (granted{Role: ebb.Role(stringAt(config, "role")), Endpoint: ebb.Name(stringAt(config, "endpoint"))}); {
	case !known(config, "role", "endpoint"):
	case g.Endpoint != "" || g.Role == ebb.RoleGateway:
		project = types.StringValue(g.toAPI().Project)
	case !req.State.Raw.IsNull() && stringAt(req.State.Raw, "project") == ebb.AllProjects:
		// Taking "*" out must take the role away. The replacement is planned afresh, in the provider's project.
		project, resp.RequiresReplace = types.StringValue(ebb.DefaultProject), append(resp.RequiresReplace, path.Root("project"))
	default:
		return
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("project"), project)...)
}

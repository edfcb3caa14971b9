package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// managed is what one type of resource has to do itself. base has the first four methods, and document has them all.
type managed interface {
	describe() resourceType
	attach(*session)
	ValidateConfig(context.Context, resource.ValidateConfigRequest, *resource.ValidateConfigResponse)
	ModifyPlan(context.Context, resource.ModifyPlanRequest, *resource.ModifyPlanResponse)

	Create(context.Context, resource.CreateRequest, *resource.CreateResponse)
	Read(context.Context, resource.ReadRequest, *resource.ReadResponse)
	Update(context.Context, resource.UpdateRequest, *resource.UpdateResponse)
	Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse)
	// find returns the state of each resource in a scope.
	find(context.Context, scope) ([]tftypes.Value, error)
}

// served is a resource as Terraform sees it. It adds what follows from every resource's having its full name as
// its id: an identity, imports, and a list resource.
type served struct{ managed }

var idPath = path.Root("id")

func (s served) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = s.describe().typeName
}

func (s served) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = s.describe().schema
	resp.Schema.Attributes = keepingEmpties(resp.Schema.Attributes)
}

func (s served) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	t := s.describe()
	resp.IdentitySchema.Attributes = map[string]identityschema.Attribute{
		"id": identityschema.StringAttribute{RequiredForImport: true, Description: "The full name, `" + t.kind.Pattern() + string(t.suffix) + "`."},
	}
}

func (s served) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	configured, _ := req.ProviderData.(*session) // nil until the provider is configured
	s.attach(configured)
}

func (s served) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	s.managed.Create(ctx, req, resp)
	identify(ctx, resp.Identity, resp.State.Raw, &resp.Diagnostics)
}

func (s served) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	s.managed.Read(ctx, req, resp)
	identify(ctx, resp.Identity, req.State.Raw, &resp.Diagnostics)
	switch {
	case !justImported(req.State.Raw) || resp.Diagnostics.HasError():
	case justImported(resp.State.Raw): // Terraform would plan to change all that was not read
		resp.Diagnostics.AddError("Cannot import "+s.describe().typeName, errOffline.Error())
	default:
		resp.State.Raw = withEmpties(s.describe().schema.Attributes, resp.State.Raw)
	}
}

func (s served) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	s.managed.Update(ctx, req, resp)
	identify(ctx, resp.Identity, req.State.Raw, &resp.Diagnostics) // a state that OpenTofu wrote has none
}

func (s served) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	name := req.ID
	if name == "" && req.Identity != nil {
		name = stringAt(req.Identity.Raw, "id")
	}
	name = strings.Trim(name, " \r\n/")
	if err := s.describe().checkName(ebb.Name(name)); err != nil {
		resp.Diagnostics.AddError("Invalid import ID", err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, idPath, name)...)
	identify(ctx, resp.Identity, resp.State.Raw, &resp.Diagnostics)
}

func identify(ctx context.Context, identity *tfsdk.ResourceIdentity, state tftypes.Value, diags *diag.Diagnostics) {
	if id := idOf(state); id != "" {
		diags.Append(identity.SetAttribute(ctx, idPath, types.StringValue(string(id)))...)
	}
}

// justImported reports whether a state has an id and nothing else.
func justImported(state tftypes.Value) bool {
	for name, value := range members(state) {
		if value.IsNull() == (name == "id") {
			return false
		}
	}
	return !state.IsNull()
}

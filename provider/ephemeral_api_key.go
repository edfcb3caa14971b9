package provider

import (
	"context"
	"fmt"
	"net/http"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type ephemeralKeyState struct {
	Role       types.String         `tfsdk:"role"`
	Project    types.String         `tfsdk:"project"`
	Endpoint   types.String         `tfsdk:"endpoint"`
	TTL        timetypes.GoDuration `tfsdk:"ttl"`
	Token      types.String         `tfsdk:"token"`
	ExpireTime *string              `tfsdk:"expire_time"`
}

// ephemeralKey is not revoked when the run ends, as it is often handed to something that outlasts the run.
type ephemeralKey struct{ *session }

func newEphemeralKey() ephemeral.EphemeralResource { return new(ephemeralKey) }

func (*ephemeralKey) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = "ebb_api_key"
}

func (*ephemeralKey) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	optional := func(doc string) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: doc}
	}
	ttl := optional(fmt.Sprintf("How long it lasts: %s by default, at most %s, and never longer than the provider's own token.",
		ebb.Duration(ebb.DefaultTokenTTL), ebb.Duration(ebb.MaxTokenTTL)))
	ttl.CustomType = timetypes.GoDurationType{}
	resp.Schema = schema.Schema{
		MarkdownDescription: "A short-lived token that is in no plan or state. It is no stronger than the provider's own, " +
			"and ends when the key or trust rule behind that is deleted.",
		Attributes: map[string]schema.Attribute{
			"role":        optional(roleDoc + " Defaults to the provider's own."),
			"project":     optional("Where the role holds, or `" + ebb.AllProjects + "`. Defaults to the endpoint's project, and then to the provider's."),
			"endpoint":    optional(endpointDoc),
			"ttl":         ttl,
			"token":       schema.StringAttribute{Computed: true, Sensitive: true, MarkdownDescription: "The bearer token."},
			"expire_time": schema.StringAttribute{Computed: true, MarkdownDescription: "When it stops working."},
		},
	}
}

func (k *ephemeralKey) Configure(_ context.Context, req ephemeral.ConfigureRequest, _ *ephemeral.ConfigureResponse) {
	k.session, _ = req.ProviderData.(*session)
}

func (k *ephemeralKey) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	var state ephemeralKeyState
	if resp.Diagnostics.Append(req.Config.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	if !k.online() || k.project.IsUnknown() {
		state.Token = types.StringUnknown() // the controller is made in the same apply
		resp.Diagnostics.Append(resp.Result.Set(ctx, state)...)
		return
	}
	wanted := ebb.TokenRequest{
		Role: ebb.Role(state.Role.ValueString()), Project: state.Project.ValueString(), Endpoint: ebb.Name(state.Endpoint.ValueString()), TTL: toDuration(state.TTL),
	}
	if wanted.Project == "" && wanted.Endpoint == "" && wanted.Role != ebb.RoleGateway {
		wanted.Project = k.project.ValueString()
	}
	token, err := client.Do[ebb.Token](ctx, k.client, client.Call{Method: http.MethodPost, Path: "tokens", Body: wanted})
	if err != nil {
		resp.Diagnostics.AddError("Cannot open ebb_api_key", err.Error())
		return
	}
	state.Token, state.ExpireTime = types.StringValue(token.Token), fromTime(token.ExpireTime)
	resp.Diagnostics.Append(resp.Result.Set(ctx, state)...)
}

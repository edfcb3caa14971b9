package provider

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// base is what every resource has. M is its state as a struct of plain Go types: null and unknown decode to zero
// values, and save puts the user's own nulls and spellings back.
type base[M any] struct {
	*session // nil during `terraform validate`

	typeName string
	schema   schema.Schema
	// validate runs the controller's own rules. Violations that involve an unknown value are passed over.
	validate func(M) ebb.Violations
	// checkName checks the full name that is given to `terraform import`.
	checkName func(ebb.Name) error
}

func (b *base[M]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = b.typeName
}

func (b *base[M]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = b.schema
}

func (b *base[M]) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	b.session, _ = req.ProviderData.(*session)
}

func (b *base[M]) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	if config, ok := b.decode(ctx, req.Config.Raw, &resp.Diagnostics); ok {
		reportViolations(&resp.Diagnostics, req.Config.Raw, b.validate(config))
	}
}

func (b *base[M]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	name := strings.Trim(req.ID, " \r\n/")
	if err := b.checkName(ebb.Name(name)); err != nil {
		resp.Diagnostics.AddError("Invalid import ID", err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), name)...)
}

// online reports whether the controller can be called, which it cannot while its address or token is unknown.
func (b *base[M]) online() bool { return b.session != nil && b.client != nil }

func (b *base[M]) decode(ctx context.Context, raw tftypes.Value, diags *diag.Diagnostics) (m M, ok bool) {
	value, err := b.schema.Type().ValueFromTerraform(ctx, raw)
	object, isObject := value.(types.Object)
	if err != nil || !isObject {
		diags.AddError("Cannot decode "+b.typeName, fmt.Sprintf("got %T: %v", value, err))
		return m, false
	}
	diags.Append(object.As(ctx, &m, basetypes.ObjectAsOptions{UnhandledNullAsEmpty: true, UnhandledUnknownAsEmpty: true})...)
	return m, !diags.HasError()
}

// save writes m to state. Wherever m means the same as prior, which is the plan or the old state, prior is kept.
func (b *base[M]) save(ctx context.Context, m M, prior tftypes.Value, state *tfsdk.State, diags *diag.Diagnostics) {
	problems := state.Set(ctx, m)
	if diags.Append(problems...); !problems.HasError() {
		state.Raw = blendObject(b.schema.Attributes, prior, state.Raw)
	}
}

// finishRead ends a Read: it saves m, or forgets a resource that is gone, or reports err.
func (b *base[M]) finishRead(ctx context.Context, m M, err error, prior tftypes.Value, resp *resource.ReadResponse) {
	switch {
	case ebb.CodeOf(err) == ebb.NotFound:
		resp.State.RemoveResource(ctx)
	case err != nil:
		b.fail(&resp.Diagnostics, "read", prior, err)
	default:
		b.save(ctx, m, prior, &resp.State, &resp.Diagnostics)
	}
}

// fail reports the controller's error, on the right attributes if it names them.
func (b *base[M]) fail(diags *diag.Diagnostics, verb string, config tftypes.Value, err error) {
	if broken := violationsOf(err); len(broken) > 0 {
		if reportViolations(diags, config, broken); diags.HasError() {
			return
		}
	}
	diags.AddError("Cannot "+verb+" "+b.typeName, err.Error())
}

// stringAt returns a top-level string, or "" if it is null or unknown.
func stringAt(object tftypes.Value, name string) string {
	var s string
	_ = members(object)[name].As(&s) // which leaves s empty in those cases
	return s
}

func idOf(object tftypes.Value) ebb.Name { return ebb.Name(stringAt(object, "id")) }

package provider

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// resourceType describes one type of resource.
type resourceType struct {
	typeName string
	schema   schema.Schema
	kind     *ebb.Kind
	// suffix is set if there is at most one for each resource of kind. It follows that one's name.
	suffix ebb.Name
}

// checkName checks a full name that the user has given.
func (t resourceType) checkName(name ebb.Name) error {
	owner, found := strings.CutSuffix(string(name), string(t.suffix))
	if !found {
		return fmt.Errorf("%.200q is not a full %s name, which has the form %s%s", name, t.typeName, t.kind.Pattern(), t.suffix)
	}
	return t.kind.Check(ebb.Name(owner))
}

// base is what every resource has. M is its state as a struct of plain Go types: null and unknown decode to zero
// values, and save puts the user's own nulls and spellings back.
type base[M any] struct {
	*session // nil during `terraform validate`

	// These four are those of resourceType.
	typeName string
	schema   schema.Schema
	kind     *ebb.Kind
	suffix   ebb.Name
	// validate runs the controller's own rules. Violations that involve an unknown value are passed over.
	validate func(M) ebb.Violations
}

func (b *base[M]) describe() resourceType {
	return resourceType{b.typeName, b.schema, b.kind, b.suffix}
}

func (b *base[M]) attach(s *session) { b.session = s }

func (b *base[M]) ModifyPlan(context.Context, resource.ModifyPlanRequest, *resource.ModifyPlanResponse) {
}

func (b *base[M]) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	if config, ok := b.decode(ctx, req.Config.Raw, &resp.Diagnostics); ok {
		reportViolations(&resp.Diagnostics, req.Config.Raw, b.validate(config))
	}
}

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

// failCheck reports the failure of a check at plan. Someone who may only look can still plan, for another to apply.
func (b *base[M]) failCheck(diags *diag.Diagnostics, config tftypes.Value, err error) {
	if ebb.CodeOf(err) == ebb.PermissionDenied {
		diags.AddWarning("This token could not apply "+b.typeName, err.Error())
	} else {
		b.fail(diags, "plan", config, err)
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

package provider

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/defaults"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/mapdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// An import cannot know whether the configuration says `labels = {}` or leaves labels out, and neither may make a
// diff. Terraform never lets a null in the state stand for a written value, but it does let a value in the state
// stand for a computed attribute that is left out. So an import reads empty values, and keepEmpty keeps them.

// emptyValue returns the value that a user could write in place of leaving an attribute out, if there is one.
func emptyValue(attribute schema.Attribute) (value any, has bool) {
	if !attribute.IsOptional() || attribute.IsComputed() || attribute.IsWriteOnly() {
		return nil, false
	}
	switch a := attribute.(type) {
	case schema.StringAttribute:
		if _, isDuration := a.CustomType.(timetypes.GoDurationType); isDuration {
			return "0s", len(a.Validators) == 0
		}
		return "", len(a.Validators) == 0 && a.CustomType == nil
	case schema.Int64Attribute:
		return 0, len(a.Validators) == 0
	case schema.BoolAttribute:
		return false, true
	case schema.ListAttribute, schema.ListNestedAttribute:
		return []tftypes.Value{}, true
	case schema.MapAttribute:
		return map[string]tftypes.Value{}, true
	}
	return nil, false
}

// withEmpties returns an object with an empty value in place of each null that can have one.
func withEmpties(fields attributes, object tftypes.Value) tftypes.Value {
	if object.IsNull() {
		return object
	}
	filled := maps.Clone(members(object))
	for name, value := range filled {
		if empty, has := emptyValue(fields[name]); has && value.IsNull() {
			filled[name] = tftypes.NewValue(value.Type(), empty)
			continue
		}
		switch a := fields[name].(type) {
		case schema.SingleNestedAttribute:
			if a.CustomType == nil {
				filled[name] = withEmpties(a.Attributes, value)
			}
		case schema.ListNestedAttribute:
			filled[name] = tftypes.NewValue(value.Type(), convertAll(elements(value), func(item tftypes.Value) tftypes.Value {
				return withEmpties(a.NestedObject.Attributes, item)
			}))
		}
	}
	return tftypes.NewValue(object.Type(), filled)
}

// keepingEmpties puts keepEmpty on each attribute that has an empty value, ahead of any modifier that replaces.
func keepingEmpties(fields attributes) attributes {
	kept := attributes{}
	for name, attribute := range fields {
		_, keep := emptyValue(attribute)
		switch a := attribute.(type) {
		case schema.SingleNestedAttribute:
			if a.CustomType == nil {
				a.Attributes = keepingEmpties(a.Attributes)
			}
			attribute = a
		case schema.ListNestedAttribute:
			if a.NestedObject.Attributes = keepingEmpties(a.NestedObject.Attributes); keep {
				a.Computed, a.Default = true, listdefault.StaticValue(types.ListNull(a.NestedObject.Type()))
				a.PlanModifiers = append([]planmodifier.List{keepEmpty{}}, a.PlanModifiers...)
			}
			attribute = a
		default:
			if keep {
				attribute = keepingEmpty(attribute)
			}
		}
		kept[name] = attribute
	}
	return kept
}

func keepingEmpty(attribute schema.Attribute) schema.Attribute {
	switch a := attribute.(type) {
	case schema.StringAttribute:
		a.Computed, a.Default, a.PlanModifiers = true, keepEmpty{}, append([]planmodifier.String{keepEmpty{}}, a.PlanModifiers...)
		return a
	case schema.Int64Attribute:
		a.Computed, a.Default, a.PlanModifiers = true, keepEmpty{}, append([]planmodifier.Int64{keepEmpty{}}, a.PlanModifiers...)
		return a
	case schema.BoolAttribute:
		a.Computed, a.Default, a.PlanModifiers = true, keepEmpty{}, append([]planmodifier.Bool{keepEmpty{}}, a.PlanModifiers...)
		return a
	case schema.ListAttribute:
		a.Computed, a.Default = true, listdefault.StaticValue(types.ListNull(a.ElementType))
		a.PlanModifiers = append([]planmodifier.List{keepEmpty{}}, a.PlanModifiers...)
		return a
	case schema.MapAttribute:
		a.Computed, a.Default = true, mapdefault.StaticValue(types.MapNull(a.ElementType))
		a.PlanModifiers = append([]planmodifier.Map{keepEmpty{}}, a.PlanModifiers...)
		return a
	}
	return attribute
}

// keepEmpty plans an attribute that is left out as null, unless the state has an empty value for it.
// As a default it is null, which is what each response already holds.
type keepEmpty struct{}

func (keepEmpty) Description(context.Context) string { return "Empty and left out are the same." }

func (k keepEmpty) MarkdownDescription(ctx context.Context) string { return k.Description(ctx) }

func (keepEmpty) DefaultString(context.Context, defaults.StringRequest, *defaults.StringResponse) {}

func (keepEmpty) DefaultInt64(context.Context, defaults.Int64Request, *defaults.Int64Response) {}

func (keepEmpty) DefaultBool(context.Context, defaults.BoolRequest, *defaults.BoolResponse) {}

func (keepEmpty) PlanModifyString(_ context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	keepIf(req.StateValue.ValueString() == "", req.ConfigValue, req.StateValue, &resp.PlanValue)
}

func (keepEmpty) PlanModifyInt64(_ context.Context, req planmodifier.Int64Request, resp *planmodifier.Int64Response) {
	keepIf(req.StateValue.ValueInt64() == 0, req.ConfigValue, req.StateValue, &resp.PlanValue)
}

func (keepEmpty) PlanModifyBool(_ context.Context, req planmodifier.BoolRequest, resp *planmodifier.BoolResponse) {
	keepIf(!req.StateValue.ValueBool(), req.ConfigValue, req.StateValue, &resp.PlanValue)
}

func (keepEmpty) PlanModifyList(_ context.Context, req planmodifier.ListRequest, resp *planmodifier.ListResponse) {
	keepIf(len(req.StateValue.Elements()) == 0, req.ConfigValue, req.StateValue, &resp.PlanValue)
}

func (keepEmpty) PlanModifyMap(_ context.Context, req planmodifier.MapRequest, resp *planmodifier.MapResponse) {
	keepIf(len(req.StateValue.Elements()) == 0, req.ConfigValue, req.StateValue, &resp.PlanValue)
}

func keepIf[V attr.Value](empty bool, config, state V, plan *V) {
	if empty && config.IsNull() && !state.IsNull() {
		*plan = state
	}
}

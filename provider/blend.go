package provider

import (
	"context"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// spelling maps each way of writing a value to one. As a plan modifier it keeps the state's way, so that
// "5m" and "300s" never make a diff. On a map it applies to the keys, and on a list to the items.
type spelling func(string) string

func (spelling) Description(context.Context) string { return "Equivalent spellings make no change." }

func (s spelling) MarkdownDescription(ctx context.Context) string { return s.Description(ctx) }

func (s spelling) PlanModifyString(_ context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	// Leaving it out is one way of writing the empty value, such as "0s".
	if !req.StateValue.IsNull() && !req.PlanValue.IsUnknown() && s(req.PlanValue.ValueString()) == s(req.StateValue.ValueString()) &&
		(!req.PlanValue.IsNull() || s(req.StateValue.ValueString()) == "") {
		resp.PlanValue = req.StateValue
	}
}

// PlanModifyList is for lists of strings.
func (s spelling) PlanModifyList(_ context.Context, req planmodifier.ListRequest, resp *planmodifier.ListResponse) {
	same := func(a, b attr.Value) bool {
		x, _ := a.(types.String)
		y, _ := b.(types.String)
		return !x.IsUnknown() && s(x.ValueString()) == s(y.ValueString())
	}
	if planned := req.PlanValue.Elements(); len(planned) > 0 && slices.EqualFunc(planned, req.StateValue.Elements(), same) {
		resp.PlanValue = req.StateValue
	}
}

func (s spelling) PlanModifyMap(ctx context.Context, req planmodifier.MapRequest, resp *planmodifier.MapResponse) {
	respell := func(m types.Map) map[string]tftypes.Value {
		raw, _ := m.ToTerraformValue(ctx) // a value that the framework has just decoded
		entries := map[string]tftypes.Value{}
		for key, value := range members(raw) {
			entries[s(key)] = value
		}
		return entries
	}
	same := func(a, b tftypes.Value) bool { return sameFloat(a, b) || a.Equal(b) }
	if planned := respell(req.PlanValue); len(planned) > 0 && maps.EqualFunc(planned, respell(req.StateValue), same) {
		resp.PlanValue = req.StateValue
	}
}

func spellDuration(s string) string {
	d, err := time.ParseDuration(s)
	switch {
	case err != nil:
		return s
	case d == 0:
		return ""
	}
	return d.String()
}

// blendObject returns fresh, which came from the API, in the words of prior, which came from the user.
//
// The API does not tell null from "", 0, false or an empty collection. Where prior means the same as fresh it is
// kept; otherwise such an empty value becomes null, as if it had been left out.
func blendObject(attributes map[string]schema.Attribute, prior, fresh tftypes.Value) tftypes.Value {
	if fresh.IsNull() {
		return fresh
	}
	before, blended := members(prior), maps.Clone(members(fresh))
	for name, value := range blended {
		old, has := before[name]
		if !has {
			old = tftypes.NewValue(value.Type(), nil)
		}
		blended[name] = blend(attributes[name], old, value)
	}
	return tftypes.NewValue(fresh.Type(), blended)
}

func blend(attribute schema.Attribute, prior, fresh tftypes.Value) tftypes.Value {
	if attribute.IsComputed() {
		return fresh
	}
	switch a := attribute.(type) {
	case schema.SingleNestedAttribute:
		return blendObject(a.Attributes, prior, fresh)
	case schema.ListNestedAttribute:
		if before, items := elements(prior), elements(fresh); len(items) > 0 {
			blended := make([]tftypes.Value, len(items))
			for i, item := range items {
				var old tftypes.Value
				if i < len(before) {
					old = before[i]
				}
				blended[i] = blendObject(a.NestedObject.Attributes, old, item)
			}
			return tftypes.NewValue(fresh.Type(), blended)
		}
	case schema.Float64Attribute:
		// These are pointers in Go, because their zero means something. Terraform's numbers are more precise.
		if sameFloat(prior, fresh) {
			return prior
		}
		return fresh
	case schema.MapAttribute:
		if a.ElementType == types.Float64Type && len(members(fresh)) > 0 && maps.EqualFunc(members(prior), members(fresh), sameFloat) {
			return prior
		}
	case schema.StringAttribute:
		var old, current string
		for _, modifier := range a.PlanModifiers {
			if spell, ok := modifier.(spelling); ok && prior.As(&old) == nil && fresh.As(&current) == nil && spell(old) == spell(current) {
				return prior
			}
		}
	}

	switch {
	case !isEmpty(fresh):
		return fresh
	case isEmpty(prior) && !prior.IsNull():
		return prior
	case attribute.IsRequired() && !fresh.IsNull():
		return fresh
	}
	return tftypes.NewValue(fresh.Type(), nil)
}

func sameFloat(a, b tftypes.Value) bool {
	var x, y big.Float
	if a.IsNull() || b.IsNull() || a.As(&x) != nil || b.As(&y) != nil {
		return false
	}
	x64, _ := x.Float64()
	y64, _ := y.Float64()
	return x64 == y64
}

func isEmpty(v tftypes.Value) bool {
	var text string
	var flag bool
	var number big.Float
	switch {
	case !v.IsKnown():
		return false
	case v.IsNull():
		return true
	case v.As(&text) == nil:
		return text == ""
	case v.As(&flag) == nil:
		return !flag
	case v.As(&number) == nil:
		return number.Sign() == 0
	}
	return len(elements(v)) == 0 && len(members(v)) == 0
}

// members returns the contents of an object or map. Anything else, null and unknown included, has none.
func members(v tftypes.Value) (m map[string]tftypes.Value) {
	_ = v.As(&m)
	return m
}

// elements returns the contents of a list. Anything else, null and unknown included, has none.
func elements(v tftypes.Value) (list []tftypes.Value) {
	_ = v.As(&list)
	return list
}

package provider

import (
	"context"
	"errors"
	"regexp"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func violationsOf(err error) ebb.Violations {
	if e, ok := errors.AsType[*ebb.Error](err); ok {
		return e.Violations
	}
	return nil
}

// reportViolations puts each violation on its attribute. The API's fields have the attributes' names.
// A rule that read an unknown value saw a zero in its place, so its verdict waits for the apply.
func reportViolations(diags *diag.Diagnostics, config tftypes.Value, broken ebb.Violations) {
	for _, v := range broken {
		at, values := resolve(config, v.Field)
		decided := true
		for _, value := range values {
			decided = decided && (value.IsFullyKnown() || (v.Given != "" && value.IsKnown()))
		}
		if v.Given != "" {
			_, given := resolve(config, v.Given)
			for _, value := range given {
				decided = decided && value.IsFullyKnown()
			}
		}
		if decided {
			diags.AddAttributeError(at, "Invalid "+v.Field, v.Field+": "+v.Message)
		}
	}
}

var fieldStep = regexp.MustCompile(`[a-z_]+|[0-9]+|\*`)

// resolve follows a field such as "metrics[0].target" or "targets[*].percent" as far as the configuration goes.
func resolve(config tftypes.Value, field string) (at path.Path, values []tftypes.Value) {
	values = []tftypes.Value{config}
	for _, step := range fieldStep.FindAllString(field, -1) {
		index, err := strconv.Atoi(step)
		var next []tftypes.Value
		for _, value := range values {
			member, isMember := members(value)[step]
			switch items := elements(value); {
			case isMember:
				next = append(next, member)
			case step == "*" && len(items) > 0:
				next = append(next, items...)
			case err == nil && index < len(items):
				next = append(next, items[index])
			default:
				return at, values
			}
		}
		if values = next; err == nil {
			at = at.AtListIndex(index)
		} else {
			at = at.AtName(step)
		}
	}
	return at, values
}

// stringRule is a domain check as an attribute's validator.
type stringRule func(string) error

func (stringRule) Description(context.Context) string { return "" }

func (stringRule) MarkdownDescription(context.Context) string { return "" }

func (rule stringRule) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	if err := rule(req.ConfigValue.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid "+req.Path.String(), req.Path.String()+": "+err.Error())
	}
}

// aboveZero is a validator, as the library has none that leaves out its bound.
type aboveZero struct{}

func (aboveZero) Description(context.Context) string { return "" }

func (aboveZero) MarkdownDescription(context.Context) string { return "" }

func (aboveZero) ValidateFloat64(_ context.Context, req validator.Float64Request, resp *validator.Float64Response) {
	if v := req.ConfigValue; !v.IsNull() && !v.IsUnknown() && v.ValueFloat64() <= 0 {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid "+req.Path.String(), req.Path.String()+": must be above 0, or be left out")
	}
}

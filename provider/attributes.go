package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type attributes = map[string]schema.Attribute

func merge(groups ...attributes) attributes {
	all := attributes{}
	for _, group := range groups {
		maps.Copy(all, group)
	}
	return all
}

func optionalString(doc string, modifiers ...planmodifier.String) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, MarkdownDescription: doc, PlanModifiers: modifiers}
}

func requiredString(doc string) schema.StringAttribute {
	return schema.StringAttribute{Required: true, MarkdownDescription: doc}
}

func optionalBool(doc string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, MarkdownDescription: doc}
}

// optOut is a flag that defaults to true. isFalse reads it.
func optOut(doc string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(true), MarkdownDescription: doc}
}

// optionalCount refuses a written 0, which the API would take for "not set".
func optionalCount(doc string) schema.Int64Attribute {
	return schema.Int64Attribute{Optional: true, MarkdownDescription: doc, Validators: []validator.Int64{int64validator.AtLeast(1)}}
}

// optionalAmount is optionalCount for fractions.
func optionalAmount(doc string) schema.Float64Attribute {
	return schema.Float64Attribute{Optional: true, MarkdownDescription: doc, Validators: []validator.Float64{aboveZero{}}}
}

func countOr(fallback int64) schema.Int64Attribute {
	a := optionalCount(fmt.Sprintf("Defaults to %d.", fallback))
	a.Computed, a.Default = true, int64default.StaticInt64(fallback)
	return a
}

func optionalStrings(doc string, modifiers ...planmodifier.List) schema.ListAttribute {
	return schema.ListAttribute{
		Optional: true, ElementType: types.StringType, MarkdownDescription: doc, PlanModifiers: modifiers,
		Validators: []validator.List{listvalidator.NoNullValues()},
	}
}

func optionalMap(of attr.Type, doc string, modifiers ...planmodifier.Map) schema.MapAttribute {
	return schema.MapAttribute{
		Optional: true, ElementType: of, MarkdownDescription: doc, PlanModifiers: modifiers,
		Validators: []validator.Map{mapvalidator.NoNullValues()},
	}
}

func optionalObject(doc string, fields attributes) schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{Optional: true, MarkdownDescription: doc, Attributes: fields}
}

// optionalDelay is a duration for which zero is the default.
func optionalDelay(doc string) schema.StringAttribute {
	a := optionalString(doc, spelling(spellDuration))
	a.CustomType = timetypes.GoDurationType{}
	return a
}

// optionalPeriod is a duration that refuses a written zero, which the API would take for "not set".
func optionalPeriod(doc string) schema.StringAttribute {
	a := optionalDelay(doc)
	a.Validators = []validator.String{stringRule(func(s string) error {
		if spellDuration(s) == "" {
			return errors.New("must be above 0; leave it out to get the default")
		}
		return nil
	})}
	return a
}

// optionalTimeouts is the library's attribute, in which "30m" and "1800s" make no diff.
func optionalTimeouts(opts timeouts.Opts) schema.SingleNestedAttribute {
	all := timeouts.Attributes(context.Background(), opts).(schema.SingleNestedAttribute)
	for name, attribute := range all.Attributes {
		one := attribute.(schema.StringAttribute)
		one.PlanModifiers = []planmodifier.String{spelling(spellDuration)}
		all.Attributes[name] = one
	}
	return all
}

func resultString(doc string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: doc}
}

func resultCount(doc string) schema.Int64Attribute {
	return schema.Int64Attribute{Computed: true, MarkdownDescription: doc}
}

func resultNumber(doc string) schema.Float64Attribute {
	return schema.Float64Attribute{Computed: true, MarkdownDescription: doc}
}

// constant is a computed value that never changes.
func constant(doc string) schema.StringAttribute {
	return schema.StringAttribute{
		Computed: true, MarkdownDescription: doc, PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()},
	}
}

// namePart is one segment of a full name. If it is not required, it gets a value at creation.
func namePart(kind *ebb.Kind, required bool, doc string) schema.StringAttribute {
	a := schema.StringAttribute{
		Required: required, Optional: !required, Computed: !required,
		MarkdownDescription: doc + " Changing it replaces the resource.",
		Validators:          []validator.String{stringRule(kind.CheckID)},
		PlanModifiers:       []planmodifier.String{stringplanmodifier.RequiresReplace()},
	}
	if !required {
		a.PlanModifiers = append([]planmodifier.String{stringplanmodifier.UseStateForUnknown()}, a.PlanModifiers...)
	}
	return a
}

// reference is the full name of another resource, which this one cannot outlive.
func reference(kind *ebb.Kind, doc string) schema.StringAttribute {
	return schema.StringAttribute{
		Required: true, MarkdownDescription: doc + " Changing it replaces the resource.",
		Validators:    []validator.String{stringRule(func(s string) error { return kind.Check(ebb.Name(s)) })},
		PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
	}
}

func idAttribute(kind *ebb.Kind) schema.StringAttribute {
	return constant("The full name, `" + kind.Pattern() + "`.")
}

// located is the identity of a resource that lives in a project and location.
type located struct {
	ID       string `tfsdk:"id"`
	Name     string `tfsdk:"name"`
	Project  string `tfsdk:"project"`
	Location string `tfsdk:"location"`
}

func locatedAttributes(kind *ebb.Kind) attributes {
	return attributes{
		"id":       idAttribute(kind),
		"name":     namePart(kind, true, "A name of "+kind.IDRule()+"."),
		"project":  namePart(ebb.KindProject, false, "Defaults to the provider's."),
		"location": namePart(ebb.KindLocation, false, "Defaults to the provider's."),
	}
}

func locate(name ebb.Name) located {
	return located{ID: string(name), Name: name.ID(), Project: name.Project(), Location: name.Location()}
}

// createIn returns the call that creates a located resource, and its name.
func createIn[D any](l located, kind *ebb.Kind, resource D) (client.Call, ebb.Name) {
	parent := ebb.Location(l.Project, l.Location)
	return client.Create(kind, parent, l.Name, resource), kind.Name(parent, l.Name)
}

// createAtTop is createIn for a resource that lies in no project.
func createAtTop[D any](kind *ebb.Kind, id string, resource D) (client.Call, ebb.Name) {
	return client.Create(kind, "", id, resource), kind.Name("", id)
}

// described converts to and from ebb.Metadata.
type described struct {
	DisplayName string     `tfsdk:"display_name"`
	Description string     `tfsdk:"description"`
	Labels      ebb.Labels `tfsdk:"labels"`
}

func describedAttributes() attributes {
	return attributes{
		"display_name": optionalString("A name for people, of up to 128 characters."),
		"description":  optionalString("Free text."),
		"labels":       optionalMap(types.StringType, "Tags. Keys and values are up to 64 lowercase letters, digits, hyphens and underscores."),
	}
}

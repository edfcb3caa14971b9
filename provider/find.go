package provider

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// scope says which resources of a type a list block or a data source means. It is their configuration, which has
// some of the attributes of resourceType.scopeAttributes, or else the id or name of just one.
type scope struct{ config tftypes.Value }

// under reports whether the type's names lie under a resource of this kind.
func (t resourceType) under(kind *ebb.Kind) bool {
	for k := t.kind.Parent; k != nil; k = k.Parent {
		if k == kind {
			return true
		}
	}
	return t.kind == kind && t.suffix != ""
}

// placeAttributes choose a project and a location, as far as the type has them.
func (t resourceType) placeAttributes() attributes {
	fields := attributes{}
	for _, kind := range []*ebb.Kind{ebb.KindProject, ebb.KindLocation} {
		if t.under(kind) {
			fields[kind.Noun] = checkedString("Defaults to the provider's.", kind.CheckID)
		}
	}
	return fields
}

func (t resourceType) scopeAttributes() attributes {
	fields := t.placeAttributes()
	if t.under(ebb.KindEndpoint) {
		fields["endpoint"] = checkedString("Only those of the endpoint with this `id`, which takes the place of `project` and `location`.",
			func(s string) error { return ebb.KindEndpoint.Check(ebb.Name(s)) })
	}
	if _, has := t.schema.Attributes["labels"]; has {
		fields["labels"] = optionalMap(types.StringType, "Only those that have all of these labels.")
	}
	return fields
}

func checkedString(doc string, rule stringRule) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, MarkdownDescription: doc, Validators: []validator.String{rule}}
}

// locate returns the one resource that the scope names, or else the collection to list and the prefix of the names in it to keep.
func (in scope) locate(t resourceType, s *session) (one, collection, prefix ebb.Name, err error) {
	given := func(name string, fallback types.String) string {
		return cmp.Or(stringAt(in.config, name), fallback.ValueString())
	}
	project, location, endpoint := given("project", s.project), given("location", s.location), ebb.Name(stringAt(in.config, "endpoint"))
	var parent ebb.Name
	switch {
	case idOf(in.config) != "":
		return idOf(in.config), "", "", nil
	case endpoint != "":
		parent = endpoint
	case t.under(ebb.KindProject) && project == "", t.under(ebb.KindLocation) && location == "":
		return "", "", "", errNoDefault
	case t.under(ebb.KindEndpoint): // the API lists these for a whole project
		return "", t.kind.In(ebb.KindProject.Name("", project)), ebb.Location(project, location) + "/", nil
	case t.under(ebb.KindLocation):
		parent = ebb.Location(project, location)
	case t.under(ebb.KindProject):
		parent = ebb.KindProject.Name("", project)
	}
	if t.suffix != "" {
		return parent + t.suffix, "", "", nil
	}
	prefix = t.kind.Name(parent, "")
	if name := stringAt(in.config, "name"); name != "" {
		return prefix + ebb.Name(name), "", "", nil
	}
	return "", t.kind.In(parent), prefix, nil
}

// labelled reports whether a resource has the labels that the scope asks for.
func (in scope) labelled(state tftypes.Value) bool {
	for key, wanted := range members(members(in.config)["labels"]) {
		if value, has := members(members(state)["labels"])[key]; !has || !value.Equal(wanted) {
			return false
		}
	}
	return true
}

// findAs does a find for a resource whose API type is D. toState is given a state with nothing in it, and may
// leave a resource out. A scope that names a missing resource gives an ebb.NotFound error.
func findAs[M, D any](ctx context.Context, b *base[M], in scope, toState func(blank M, d D) (M, bool)) (found []tftypes.Value, err error) {
	if !b.online() {
		return nil, errOffline
	}
	one, collection, prefix, err := in.locate(b.describe(), b.session)
	if err != nil {
		return nil, err
	}
	documents := make([]D, 1)
	if one != "" {
		documents[0], err = client.Get[D](ctx, b.client, one)
	} else {
		documents, err = client.List[D](ctx, b.client, collection)
	}
	if err != nil {
		return nil, err
	}

	var diags diag.Diagnostics
	nothing := objectOf(b.schema.Type().TerraformType(ctx), nil)
	blank, _ := b.decode(ctx, nothing, &diags)
	for _, d := range documents {
		if m, keep := toState(blank, d); keep {
			state := tfsdk.State{Schema: b.schema}
			b.save(ctx, m, nothing, &state, &diags)
			found = append(found, state.Raw)
		}
	}
	if diags.HasError() {
		return nil, fmt.Errorf("%s: %s", diags[0].Summary(), diags[0].Detail())
	}
	return slices.DeleteFunc(found, func(state tftypes.Value) bool {
		// checkName refuses the deployments that batch jobs keep under their own names.
		id := idOf(state)
		return !strings.HasPrefix(string(id), string(prefix)) || b.describe().checkName(id) != nil || !in.labelled(state)
	}), nil
}

// objectOf returns an object that has those of the values for which its type has an attribute, and is otherwise null.
func objectOf(of tftypes.Type, values map[string]tftypes.Value) tftypes.Value {
	object, _ := of.(tftypes.Object)
	fields := map[string]tftypes.Value{}
	for name, fieldType := range object.AttributeTypes {
		var has bool
		if fields[name], has = values[name]; !has {
			fields[name] = tftypes.NewValue(fieldType, nil)
		}
	}
	return tftypes.NewValue(of, fields)
}

package provider

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	dataschema "github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// dataSource is what every data source has.
type dataSource struct {
	*session // nil during `terraform validate`

	typeName, doc string
	// fields are written with the resources' helpers. The framework takes those attributes in any schema.
	fields attributes
	read   func(context.Context, datasource.ReadRequest, *datasource.ReadResponse) error
}

func (d *dataSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = d.typeName
}

func (d *dataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = dataschema.Schema{MarkdownDescription: d.doc, Attributes: map[string]dataschema.Attribute{}}
	for name, attribute := range d.fields {
		resp.Schema.Attributes[name] = attribute
	}
}

func (d *dataSource) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.session, _ = req.ProviderData.(*session)
}

func (d *dataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	if err := d.read(ctx, req, resp); err != nil {
		resp.Diagnostics.AddError("Cannot read "+d.typeName, err.Error())
	}
}

// lookups returns two data sources with a resource's attributes: one of the same name that reads one, and a plural.
// builtIn names those that exist without a record.
func lookups(build func() managed, builtIn ...ebb.Name) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return lookUpOne(build(), builtIn) },
		func() datasource.DataSource { return lookUpAll(build(), builtIn) },
	}
}

func lookUpOne(r managed, builtIn []ebb.Name) *dataSource {
	t := r.describe()
	d := &dataSource{
		typeName: t.typeName, doc: "Reads one " + t.kind.Noun + " as it is now, whatever manages it.",
		fields: merge(readOnly(t.schema.Attributes), t.keyAttributes()),
	}
	d.read = func(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) error {
		r.attach(d.session)
		in := scope{req.Config.Raw}
		found, err := r.find(ctx, in)
		if ebb.CodeOf(err) == ebb.NotFound {
			if name, _, _, _ := in.locate(t, d.session); slices.Contains(builtIn, name) {
				found, err = []tftypes.Value{t.undeclared(ctx, name)}, nil
			}
		}
		if err == nil {
			resp.State.Raw = t.asData(resp.State.Raw.Type(), found[0])
		}
		return err
	}
	return d
}

func lookUpAll(r managed, builtIn []ebb.Name) *dataSource {
	t := r.describe()
	plural, item := strings.TrimPrefix(t.typeName, "ebb_")+"s", schema.NestedAttributeObject{Attributes: readOnly(t.schema.Attributes)}
	d := &dataSource{typeName: t.typeName + "s", doc: "Lists " + t.kind.Noun + "s as they are now, whatever manages them.", fields: t.scopeAttributes()}
	d.fields[plural] = schema.ListNestedAttribute{Computed: true, MarkdownDescription: "In order of `id`.", NestedObject: item}
	d.read = func(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) error {
		r.attach(d.session)
		found, err := r.find(ctx, scope{req.Config.Raw})
		// The API lists nothing under an endpoint that does not exist, which would hide a mistyped name.
		if endpoint := ebb.Name(stringAt(req.Config.Raw, "endpoint")); err == nil && len(found) == 0 && endpoint != "" {
			_, err = client.Get[ebb.Endpoint](ctx, d.client, endpoint)
		}
		if err != nil {
			return err
		}
		for _, name := range builtIn {
			if i, declared := slices.BinarySearch(convertAll(found, idOf), name); !declared {
				found = slices.Insert(found, i, t.undeclared(ctx, name))
			}
		}
		result, itemType := maps.Clone(members(req.Config.Raw)), item.Type().TerraformType(ctx)
		result[plural] = tftypes.NewValue(result[plural].Type(), convertAll(found, func(state tftypes.Value) tftypes.Value { return t.asData(itemType, state) }))
		resp.State.Raw = tftypes.NewValue(req.Config.Raw.Type(), result)
		return nil
	}
	return d
}

// keyAttributes pick one resource: its id or, if the type has one, its name.
func (t resourceType) keyAttributes() attributes {
	id := checkedString("The full name, `"+t.kind.Pattern()+"`.", func(s string) error { return t.checkName(ebb.Name(s)) })
	if _, named := t.schema.Attributes["name"]; !named {
		id.Optional, id.Required = false, true
		return attributes{"id": id}
	}
	id.Computed, id.Validators = true, append(id.Validators, stringvalidator.ExactlyOneOf(path.MatchRoot("name")))
	name := checkedString("Set this or `id`.", t.kind.CheckID)
	name.Computed = true
	keys := attributes{"id": id, "name": name}
	for field, attribute := range t.placeAttributes() {
		place, _ := attribute.(schema.StringAttribute)
		place.Computed, place.Validators = true, append(place.Validators, stringvalidator.ConflictsWith(path.MatchRoot("id")))
		keys[field] = place
	}
	return keys
}

// asData returns a resource's state as a data source shows it. Empty collections are easier to use than nulls.
func (t resourceType) asData(of tftypes.Type, state tftypes.Value) tftypes.Value {
	return objectOf(of, members(withEmpties(t.schema.Attributes, state)))
}

func (t resourceType) undeclared(ctx context.Context, name ebb.Name) tftypes.Value {
	return objectOf(t.schema.Type().TerraformType(ctx), map[string]tftypes.Value{
		"id": tftypes.NewValue(tftypes.String, string(name)), "name": tftypes.NewValue(tftypes.String, name.ID()),
	})
}

// terraformOnly are the attributes of which the controller knows nothing.
var terraformOnly = []string{"timeouts", "recreate_on_expiry"}

// forReading drops the sentence of a description that says what a change replaces.
func forReading(doc string) string {
	return strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.SplitAfter(doc, ". "), func(sentence string) bool {
		return strings.Contains(sentence, " replaces the resource.") || strings.Contains(sentence, " replaces the deployment.")
	}), ""))
}

// readOnly returns a resource's attributes as a data source's results.
func readOnly(fields attributes) attributes {
	results := attributes{}
	for name, attribute := range fields {
		if slices.Contains(terraformOnly, name) || attribute.IsWriteOnly() {
			continue
		}
		doc, secret := forReading(attribute.GetMarkdownDescription()), attribute.IsSensitive()
		switch a := attribute.(type) {
		case schema.SingleNestedAttribute:
			results[name] = schema.SingleNestedAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret, Attributes: readOnly(a.Attributes)}
		case schema.ListNestedAttribute:
			item := schema.NestedAttributeObject{Attributes: readOnly(a.NestedObject.Attributes)}
			results[name] = schema.ListNestedAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret, NestedObject: item}
		case schema.MapNestedAttribute:
			item := schema.NestedAttributeObject{Attributes: readOnly(a.NestedObject.Attributes)}
			results[name] = schema.MapNestedAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret, NestedObject: item}
		case schema.ListAttribute:
			results[name] = schema.ListAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret, ElementType: a.ElementType}
		case schema.MapAttribute:
			results[name] = schema.MapAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret, ElementType: a.ElementType}
		case schema.StringAttribute:
			results[name] = schema.StringAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret}
		case schema.Int64Attribute, schema.Float64Attribute:
			results[name] = schema.NumberAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret}
		case schema.BoolAttribute:
			results[name] = schema.BoolAttribute{Computed: true, MarkdownDescription: doc, Sensitive: secret}
		}
	}
	return results
}

package provider

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const valueAttribute, versionAttribute = "value_wo", "value_wo_version"

var missingValue = diag.NewAttributeErrorDiagnostic(path.Root(valueAttribute), "Missing "+valueAttribute,
	"It must be set, and not empty, when the secret is created and when "+versionAttribute+" changes.")

type secretState struct {
	ID      ebb.Name `tfsdk:"id"`
	Name    string   `tfsdk:"name"`
	Project string   `tfsdk:"project"`
	described
	Value        ebb.Confidential `tfsdk:"value_wo"`
	ValueVersion int              `tfsdk:"value_wo_version"`
	ValueTime    *string          `tfsdk:"value_time"`
}

// secretResource is a document with a write-only value, which Terraform has in the configuration and in no plan.
type secretResource struct {
	*document[secretState, ebb.Secret]
}

func newSecretResource() managed {
	return secretResource{&document[secretState, ebb.Secret]{
		base:  base[secretState]{typeName: "ebb_secret", schema: secretSchema(), kind: ebb.KindSecret, validate: secretState.validate},
		toAPI: secretState.toAPI, fromAPI: secretFromAPI, plan: planSecret,
		create: func(s secretState) (client.Call, ebb.Name) {
			project := ebb.KindProject.Name("", s.Project)
			return client.Create(ebb.KindSecret, project, s.Name, s.toAPI()), ebb.KindSecret.Name(project, s.Name)
		},
	}}
}

func secretSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A token, login or key file that the project's models name in `container.secrets`. " +
			"The value is in no plan or state, and cannot be read back. It needs Terraform or OpenTofu 1.11.",
		Attributes: merge(describedAttributes(), attributes{
			"id":      idAttribute(ebb.KindSecret),
			"name":    namePart(ebb.KindSecret, true, "A name of "+ebb.KindSecret.IDRule()+"."),
			"project": namePart(ebb.KindProject, false, "Defaults to the provider's."),
			valueAttribute: schema.StringAttribute{
				Optional: true, WriteOnly: true, Sensitive: true,
				MarkdownDescription: fmt.Sprintf("Text of up to %d KiB. It is needed, and sent, only when the secret is created or `%s` changes.",
					ebb.MaxSecretBytes>>10, versionAttribute),
			},
			versionAttribute: optionalCount("Change it to send a new value. Replicas that run keep the one that they started with."),
			"value_time":     resultString("When the value was last set."),
		}),
	}
}

// sendsValue reports whether applying a plan sets the value.
func sendsValue(state, plan tftypes.Value) bool {
	return state.IsNull() || !members(plan)[versionAttribute].Equal(members(state)[versionAttribute])
}

func planSecret(_ context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if !req.Plan.Raw.IsNull() && known(req.Config.Raw, valueAttribute, versionAttribute) &&
		sendsValue(req.State.Raw, req.Plan.Raw) && stringAt(req.Config.Raw, valueAttribute) == "" {
		resp.Diagnostics.Append(missingValue)
	}
}

func withValue(plan, config tftypes.Value) tftypes.Value {
	fields := maps.Clone(members(plan))
	fields[valueAttribute] = members(config)[valueAttribute]
	return tftypes.NewValue(plan.Type(), fields)
}

func (r secretResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	req.Plan.Raw = withValue(req.Plan.Raw, req.Config.Raw)
	r.document.Create(ctx, req, resp)
}

func (r secretResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if sendsValue(req.State.Raw, req.Plan.Raw) {
		// An ephemeral value is worked out again at apply, and need not be what the plan checked.
		if stringAt(req.Config.Raw, valueAttribute) == "" {
			resp.Diagnostics.Append(missingValue)
			return
		}
		req.Plan.Raw = withValue(req.Plan.Raw, req.Config.Raw)
	}
	r.document.Update(ctx, req, resp)
}

func (s secretState) validate() ebb.Violations {
	broken := s.toAPI().Validate()
	for i, v := range broken {
		broken[i].Field = strings.Replace(v.Field, "value", valueAttribute, 1)
	}
	return broken
}

func (s secretState) toAPI() ebb.Secret {
	return ebb.Secret{Metadata: ebb.Metadata(s.described), Value: s.Value, ValueVersion: s.ValueVersion}
}

func secretFromAPI(s ebb.Secret) secretState {
	return secretState{
		ID: s.Name, Name: s.Name.ID(), Project: s.Name.Project(), described: described(s.Metadata),
		ValueVersion: s.ValueVersion, ValueTime: fromTime(s.ValueTime),
	}
}

package provider

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	listschema "github.com/hashicorp/terraform-plugin-framework/list/schema"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (s served) ListResourceConfigSchema(_ context.Context, _ list.ListResourceSchemaRequest, resp *list.ListResourceSchemaResponse) {
	t := s.describe()
	resp.Schema.MarkdownDescription = "Finds each `" + t.typeName + "` that exists, for `terraform query`."
	resp.Schema.Attributes = map[string]listschema.Attribute{}
	for name, attribute := range t.scopeAttributes() {
		resp.Schema.Attributes[name] = attribute
	}
}

func (s served) List(ctx context.Context, req list.ListRequest, stream *list.ListResultsStream) {
	var notes diag.Diagnostics
	found, err := s.find(ctx, scope{req.Config.Raw})
	if err != nil && ebb.CodeOf(err) != ebb.NotFound {
		notes.AddError("Cannot list "+s.describe().typeName, err.Error())
	}
	// Terraform stops at its limit, 100 unless set, without a word.
	if req.Limit > 0 && int64(len(found)) > req.Limit {
		notes.AddWarning("The list is cut short", fmt.Sprintf(
			"There are %d of %s, and the list block's limit is %d. Set limit = %[1]d to get them all.", len(found), s.describe().typeName, req.Limit))
		found = found[:req.Limit]
	}
	if len(found) == 0 && len(notes) > 0 {
		stream.Results = list.ListResultsStreamDiagnostics(notes)
		return
	}
	stream.Results = func(push func(list.ListResult) bool) {
		for _, state := range found {
			result := req.NewListResult(ctx)
			result.DisplayName = cmp.Or(stringAt(state, "display_name"), idOf(state).ID())
			result.Diagnostics, notes = notes, nil
			if req.IncludeResource {
				result.Resource.Raw = state
			}
			if identify(ctx, result.Identity, state, &result.Diagnostics); !push(result) {
				return
			}
		}
	}
}

package provider

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type apiKeyState struct {
	ID   ebb.Name `tfsdk:"id"`
	Name string   `tfsdk:"name"`
	described
	granted
	ExpireTime *string `tfsdk:"expire_time"`
	Token      *string `tfsdk:"token"`
}

// apiKeyResource is a document with a value that the API gives only once, so that the state has to keep it.
type apiKeyResource struct {
	*document[apiKeyState, ebb.APIKey]
}

func newAPIKeyResource() managed {
	return apiKeyResource{&document[apiKeyState, ebb.APIKey]{
		base: base[apiKeyState]{
			typeName: "ebb_api_key", schema: apiKeySchema(), kind: ebb.KindAPIKey,
			validate: func(k apiKeyState) ebb.Violations { return k.toAPI().Validate() },
		},
		toAPI: apiKeyState.toAPI, fromAPI: apiKeyFromAPI, plan: planGrant,
		create: func(k apiKeyState) (client.Call, ebb.Name) { return createAtTop(ebb.KindAPIKey, k.Name, k.toAPI()) },
	}}
}

func apiKeySchema() schema.Schema {
	token := constant("The bearer token. An imported key has none, as the controller keeps only its hash.")
	token.Sensitive = true
	expiry := optionalString("When it stops working, such as `2030-01-31T00:00:00Z`. The default is never.", spelling(spellTime))
	expiry.Validators = []validator.String{stringRule(func(s string) error {
		if _, err := time.Parse(time.RFC3339, s); err != nil {
			return errors.New("must be a time such as 2030-01-31T00:00:00Z")
		}
		return nil
	})}
	return schema.Schema{
		MarkdownDescription: "A token with a role, which works until it is deleted or expires. The token is in Terraform's state; " +
			"the ephemeral resource of the same name keeps one out of it.",
		Attributes: merge(describedAttributes(), grantAttributes(), attributes{
			"id":          idAttribute(ebb.KindAPIKey),
			"name":        namePart(ebb.KindAPIKey, true, "A name of "+ebb.KindAPIKey.IDRule()+", unique over all projects."),
			"expire_time": expiry,
			"token":       token,
		}),
	}
}

func spellTime(s string) string {
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t.UTC().Format(time.RFC3339)
	}
	return s
}

func tokenOf(state tftypes.Value) (token *string) {
	_ = members(state)["token"].As(&token) // which leaves it nil if there is none
	return token
}

func (r apiKeyResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if r.document.Read(ctx, req, resp); !resp.State.Raw.IsNull() {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("token"), tokenOf(req.State.Raw))...)
	}
}

func (r apiKeyResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.document.Update(ctx, req, resp)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("token"), tokenOf(req.State.Raw))...)
}

func (k apiKeyState) toAPI() ebb.APIKey {
	expiry, _ := time.Parse(time.RFC3339, orZero(k.ExpireTime)) // none is zero, and the validator has refused anything else
	return ebb.APIKey{Metadata: ebb.Metadata(k.described), Grant: k.granted.toAPI(), ExpireTime: expiry}
}

func apiKeyFromAPI(k ebb.APIKey) apiKeyState {
	state := apiKeyState{ID: k.Name, Name: k.Name.ID(), described: described(k.Metadata), granted: granted(k.Grant), ExpireTime: fromTime(k.ExpireTime)}
	if k.Token != "" {
		state.Token = &k.Token
	}
	return state
}

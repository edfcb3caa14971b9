package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type splitState struct {
	ID       ebb.Name     `tfsdk:"id"`
	Endpoint ebb.Name     `tfsdk:"endpoint"`
	Targets  []shareState `tfsdk:"targets"`
}

type shareState struct {
	DeployedModel ebb.Name `tfsdk:"deployed_model"`
	Percent       int      `tfsdk:"percent"`
}

type splitResource struct{ base[splitState] }

func newTrafficSplitResource() managed {
	return &splitResource{base[splitState]{
		typeName: "ebb_traffic_split", schema: splitSchema(), kind: ebb.KindEndpoint,
		validate: func(s splitState) ebb.Violations { return s.toAPI("").Validate(s.Endpoint) },
	}}
}

func splitSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "Divides an endpoint's traffic among its deployed models; an endpoint with one needs none. " +
			"Give it `lifecycle { create_before_destroy = true }`. The deployments inherit that, so a replacement is ready and takes the traffic " +
			"before the old one goes. Deleting the split leaves the shares as they are.",
		Attributes: attributes{
			"id":       idAttribute(ebb.KindEndpoint),
			"endpoint": reference(ebb.KindEndpoint, "The endpoint's `id`."),
			"targets": schema.ListNestedAttribute{
				Required: true, MarkdownDescription: "The shares, which add up to 100. A deployed model that is not listed gets nothing.",
				NestedObject: schema.NestedAttributeObject{Attributes: attributes{
					"deployed_model": schema.StringAttribute{Required: true, MarkdownDescription: "The deployed model's `id`."},
					"percent":        schema.Int64Attribute{Required: true, MarkdownDescription: "From 0 to 100."},
				}},
			},
		},
	}
}

func (s splitState) toAPI(owner string) ebb.TrafficSplit {
	return ebb.TrafficSplit{Owner: owner, Targets: convertAll(s.Targets, func(t shareState) ebb.Share { return ebb.Share(t) })}
}

func splitFromAPI(e ebb.Endpoint) splitState {
	return splitState{e.Name, e.Name, convertAll(e.Traffic.Targets, func(s ebb.Share) shareState { return shareState(s) })}
}

// privateState holds the token under which this instance manages the split.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

const ownerKey = "owner"

func ownerIn(ctx context.Context, private privateState, diags *diag.Diagnostics) string {
	value, problems := private.GetKey(ctx, ownerKey)
	diags.Append(problems...)
	owner, _ := strconv.Unquote(string(value)) // empty if there is none
	return owner
}

func (r *splitResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.write(ctx, req.Plan, resp.Private, &resp.State, &resp.Diagnostics)
}

func (r *splitResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.write(ctx, req.Plan, resp.Private, &resp.State, &resp.Diagnostics)
}

// write sets the shares under a new token, so that deleting an instance that this one replaces releases nothing.
func (r *splitResource) write(ctx context.Context, plan tfsdk.Plan, private privateState, state *tfsdk.State, diags *diag.Diagnostics) {
	split, ok := r.decode(ctx, plan.Raw, diags)
	if !ok {
		return
	}
	ctx, cancel := outlasting(ctx) // or the split would have an owner that no state knows, and that nothing releases
	defer cancel()
	owner := rand.Text()
	if _, err := r.client.SetTrafficSplit(ctx, split.Endpoint, split.toAPI(owner)); err != nil {
		r.fail(diags, "set", plan.Raw, err)
		return
	}
	split.ID = split.Endpoint
	diags.Append(private.SetKey(ctx, ownerKey, []byte(strconv.Quote(owner)))...)
	r.save(ctx, split, plan.Raw, state, diags)
}

func (r *splitResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	prior, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics)
	if !ok || !r.online() {
		return
	}
	endpoint, err := client.Get[ebb.Endpoint](ctx, r.client, prior.ID)
	if owner := endpoint.Traffic.Owner; owner != "" && ownerIn(ctx, req.Private, &resp.Diagnostics) == "" { // just imported
		resp.Diagnostics.Append(resp.Private.SetKey(ctx, ownerKey, []byte(strconv.Quote(owner)))...)
	}

	// The order of the shares means nothing, so the configuration's is kept.
	position := func(t shareState) int {
		return slices.IndexFunc(prior.Targets, func(p shareState) bool { return p.DeployedModel == t.DeployedModel })
	}
	split := splitFromAPI(endpoint)
	slices.SortStableFunc(split.Targets, func(a, b shareState) int { return cmp.Compare(position(a), position(b)) })
	r.finishRead(ctx, split, err, req.State.Raw, resp)
}

// find passes over an endpoint that needs no split: one that nothing manages, and that sends everything to one place.
func (r *splitResource) find(ctx context.Context, in scope) ([]tftypes.Value, error) {
	return findAs(ctx, &r.base, in, func(_ splitState, e ebb.Endpoint) (splitState, bool) {
		return splitFromAPI(e), e.Traffic.Owner != "" || len(e.Traffic.Targets) > 1
	})
}

func (r *splitResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	err := r.client.ReleaseTrafficSplit(ctx, idOf(req.State.Raw), ownerIn(ctx, req.Private, &resp.Diagnostics))
	if err != nil && ebb.CodeOf(err) != ebb.NotFound {
		r.fail(&resp.Diagnostics, "delete", req.State.Raw, err)
	}
}

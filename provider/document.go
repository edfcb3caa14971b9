package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// document is a resource that the API writes whole and at once. D is its API type.
type document[M, D any] struct {
	base[M]
	toAPI   func(M) D
	fromAPI func(D) M
	// create returns the call that creates the resource, and the name that it will have.
	create func(M) (client.Call, ebb.Name)
	// plan, if set, fills in what can be known of a planned resource. It runs for a deletion too.
	plan func(context.Context, resource.ModifyPlanRequest, *resource.ModifyPlanResponse)
}

func (r *document[M, D]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if r.session == nil {
		return
	}
	if !req.Plan.Raw.IsNull() {
		r.planDefaults(ctx, req, resp)
		settle(req, resp)
	}
	if r.plan != nil {
		r.plan(ctx, req, resp)
	}
}

func (r *document[M, D]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan, ok := r.decode(ctx, req.Plan.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	ctx, cancel := outlasting(ctx)
	defer cancel()
	call, name := r.create(plan)
	created, err := client.Do[D](ctx, r.client, call)
	if ebb.CodeOf(err) == ebb.AlreadyExists {
		// Never adopted unasked: when this is a replacement, the delete that follows would remove the live one.
		err = fmt.Errorf("%w. A replacement under create_before_destroy, even an inherited one, needs a new name. "+
			"If Terraform does not manage it yet:\n\n  terraform import %s.NAME %s", err, r.typeName, name)
	}
	if err != nil {
		r.fail(&resp.Diagnostics, "create", req.Config.Raw, err)
		return
	}
	r.save(ctx, r.fromAPI(created), req.Plan.Raw, &resp.State, &resp.Diagnostics)
}

func (r *document[M, D]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if r.online() {
		current, err := client.Get[D](ctx, r.client, idOf(req.State.Raw))
		r.finishRead(ctx, r.fromAPI(current), err, req.State.Raw, resp)
	}
}

func (r *document[M, D]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	plan, ok := r.decode(ctx, req.Plan.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	updated, err := client.Do[D](ctx, r.client, client.Update(idOf(req.State.Raw), r.toAPI(plan)))
	if err != nil {
		r.fail(&resp.Diagnostics, "update", req.Config.Raw, err)
		return
	}
	r.save(ctx, r.fromAPI(updated), req.Plan.Raw, &resp.State, &resp.Diagnostics)
}

func (r *document[M, D]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if err := r.client.Delete(ctx, idOf(req.State.Raw)); err != nil && ebb.CodeOf(err) != ebb.NotFound {
		r.fail(&resp.Diagnostics, "delete", req.State.Raw, err)
	}
}

func (r *document[M, D]) find(ctx context.Context, in scope) ([]tftypes.Value, error) {
	return findAs(ctx, &r.base, in, func(_ M, d D) (M, bool) { return r.fromAPI(d), true })
}

// planDefaults gives a new resource the provider's project and location, unless it names its own.
func (s *session) planDefaults(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	for name, value := range map[string]types.String{"project": s.project, "location": s.location} {
		if configured, has := members(req.Config.Raw)[name]; has && configured.IsNull() && req.State.Raw.IsNull() {
			resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root(name), value)...)
		}
	}
}

// settle empties a plan in which nothing changes but computed values. The framework marks those unknown as soon as
// the configuration's text differs, which is before plan modifiers find that it means the same.
func settle(req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.State.Raw.IsNull() {
		return
	}
	config, state := members(req.Config.Raw), members(req.State.Raw)
	for name, planned := range members(resp.Plan.Raw) {
		if computed := !planned.IsKnown() && config[name].IsNull(); !computed && !planned.Equal(state[name]) {
			return
		}
	}
	resp.Plan.Raw = req.State.Raw
}

// known reports whether the named attributes hold no unknown value.
func known(object tftypes.Value, names ...string) bool {
	for _, name := range names {
		if !members(object)[name].IsFullyKnown() {
			return false
		}
	}
	return true
}

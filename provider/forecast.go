package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// forecast pieces together what will exist after the apply, from the controller's present and from each resource
// as it is planned. Terraform shows a resource only its own plan, and on a first apply the controller knows nothing.
type forecast struct {
	// A resource is planned before those that refer to it.
	revisions planned[ebb.Scaling]
	endpoints planned[ebb.Endpoint] // those that exist already, since a new one has no name yet
	pools     planned[bool]

	mu       sync.Mutex // guards projects
	projects map[string]*projectForecast
}

// planned holds the resources of one type that this plan has seen.
type planned[T any] struct{ byName sync.Map }

func (p *planned[T]) set(name ebb.Name, value T) { p.byName.Store(name, value) }

func (p *planned[T]) get(name ebb.Name) (T, bool) {
	stored, _ := p.byName.Load(name)
	value, seen := stored.(T)
	return value, seen
}

type projectForecast struct {
	quota    ebb.Quota
	existing map[ebb.Name]ebb.Claim // each deployment at its maximum
	added    []ebb.Claim
	warned   map[string]bool // by resource, so that one plan says each thing once
}

func (f *forecast) planQuota(ctx context.Context, c *client.Client, q ebb.Quota, diags *diag.Diagnostics) {
	f.change(ctx, c, q.Name.Project(), diags, func(p *projectForecast) { p.quota = q })
}

// planDeployment records a deployment at its maximum. A new one has no name.
func (f *forecast) planDeployment(ctx context.Context, c *client.Client, project string, name ebb.Name, claim ebb.Claim, diags *diag.Diagnostics) {
	f.change(ctx, c, project, diags, func(p *projectForecast) {
		if name == "" {
			p.added = append(p.added, claim)
		} else {
			p.existing[name] = claim
		}
	})
}

func (f *forecast) dropDeployment(ctx context.Context, c *client.Client, name ebb.Name, diags *diag.Diagnostics) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p, err := f.project(ctx, c, name.Project()); err != nil {
		diags.AddError("Cannot check the quota", err.Error())
	} else {
		delete(p.existing, name)
	}
}

// change applies one planned change, and warns if the maxima then add up to more than the quota.
func (f *forecast) change(ctx context.Context, c *client.Client, project string, diags *diag.Diagnostics, apply func(*projectForecast)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, err := f.project(ctx, c, project)
	if err != nil {
		diags.AddError("Cannot check the quota", err.Error())
		return
	}
	apply(p)

	claims := slices.AppendSeq(slices.Clone(p.added), maps.Values(p.existing))
	checked := map[ebb.Claim]bool{}
	for _, claim := range claims {
		claim.Count = 0
		if checked[claim] {
			continue
		}
		checked[claim] = true
		if excess := p.quota.Exceeded(claims, claim); excess != nil && !p.warned[excess.Resource] {
			p.warned[excess.Resource] = true
			diags.AddWarning("Maxima exceed the quota", fmt.Sprintf(
				"The project's deployments need at least %v at their max_replica_count, and %v. "+
					"(Any that this plan lowers or removes may still be counted as they are now.) "+
					"That is allowed, but a scale-up is refused while the quota is used up.", excess.Claimed, excess))
		}
	}
}

func (f *forecast) project(ctx context.Context, c *client.Client, id string) (*projectForecast, error) {
	if p := f.projects[id]; p != nil {
		return p, nil
	}
	quota, err := client.Get[ebb.Quota](ctx, c, ebb.QuotaName(id))
	if err != nil && ebb.CodeOf(err) != ebb.NotFound {
		return nil, err
	}
	deployments, err := client.List[ebb.DeployedModel](ctx, c, ebb.KindDeployment.In(ebb.KindProject.Name("", id)))
	if err != nil {
		return nil, err
	}
	p := &projectForecast{quota: quota, existing: map[ebb.Name]ebb.Claim{}, warned: map[string]bool{}}
	for _, d := range deployments {
		p.existing[d.Name] = d.MaxClaim()
	}
	if f.projects == nil {
		f.projects = map[string]*projectForecast{}
	}
	f.projects[id] = p
	return p, nil
}

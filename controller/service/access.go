package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// act is what a command is about to do. Every command names one, and so is authorised and audited.
type act struct {
	name   string
	right  ebb.Right
	target ebb.Name
	scope  ebb.Name // where the right is needed
	detail string
}

func deployerAct(name string, target ebb.Name) act {
	return act{name: name, right: ebb.RightDeploy, target: target, scope: target}
}

// adminAct is for an admin of the target's project, or of all projects if it lies in none.
func adminAct(name string, target ebb.Name) act {
	return act{name: name, right: ebb.RightAdminister, target: target, scope: target}
}

func (a act) within(scope ebb.Name) act {
	a.scope = scope
	return a
}

func (a act) with(detail string) act {
	a.detail = detail
	return a
}

// Caller returns who is calling. A context that does not say is nobody, who may do nothing.
func (s *Service) Caller(ctx context.Context) *ebb.Caller {
	return cmp.Or(auth.From(ctx), s.Self, &ebb.Caller{Name: "nobody"})
}

// permit lets a read-only caller have a command checked, as a plan does.
func (s *Service) permit(ctx context.Context, a act, opt Options) error {
	if caller := s.Caller(ctx); !opt.ValidateOnly || !caller.Holds(a.right, a.scope) {
		return caller.Need(a.right, a.scope)
	}
	return nil
}

// outside is for a command that acts outside the store. It is audited first, so that nothing happens unrecorded.
func (s *Service) outside(ctx context.Context, a act, opt Options, check func() error) error {
	if err := s.permit(ctx, a, opt); err != nil {
		return err
	}
	if err := check(); err != nil || opt.ValidateOnly {
		return err
	}
	return s.Store.Write(ctx, func(tx *store.Tx) error { return s.audit(ctx, tx, a) })
}

// mayView guards every query. Pools are everyone's, so any viewer sees them.
func (s *Service) mayView(ctx context.Context, name ebb.Name) error {
	if strings.HasPrefix(string(name), ebb.KindPool.Collection+"/") {
		return s.mayViewSome(ctx)
	}
	return s.Caller(ctx).Need(ebb.RightView, name)
}

// mayViewSome guards a query that leaves out what its caller may not view.
func (s *Service) mayViewSome(ctx context.Context) error {
	if caller := s.Caller(ctx); !caller.HoldsSomewhere(ebb.RightView) {
		return caller.Refuse("this needs the role %s in some project", ebb.RoleViewer)
	}
	return nil
}

// view runs a query about the named resource.
func view[T any](ctx context.Context, s *Service, name ebb.Name, fn func(*store.Tx) (T, error)) (value T, err error) {
	if err := s.mayView(ctx, name); err != nil {
		return value, err
	}
	return store.View(ctx, s.Store, fn)
}

// listWhere is List for a collection at the top, of which a caller sees only a part.
func listWhere[T any](
	ctx context.Context, s *Service, table store.Table[T], right ebb.Right, p Paging, scope func(T) ebb.Name,
) (page ebb.Page[T], err error) {
	caller := s.Caller(ctx)
	if !caller.HoldsSomewhere(right) {
		return page, caller.Need(right, "")
	}
	return store.View(ctx, s.Store, func(tx *store.Tx) (ebb.Page[T], error) {
		return table.PageWhere(tx, p.Token, p.Limit(), func(item T) bool { return caller.Holds(right, scope(item)) })
	})
}

// allowed runs a check against a project's allowance, unless the caller is an admin of all projects.
func allowed(tx *store.Tx, caller *ebb.Caller, in ebb.Name, check func(ebb.Allowance) error) error {
	if caller.Holds(ebb.RightAdminister, "") {
		return nil
	}
	project, _, err := store.Projects.Find(tx, ebb.KindProject.Name("", in.Project()))
	if err != nil {
		return err
	}
	if err := check(project.Allowance); err != nil {
		return caller.Refuse("%v", err)
	}
	return nil
}

// mayBorrow checks what a deployment newly takes from other projects. A model brings its project's secrets along.
func mayBorrow(caller *ebb.Caller, d ebb.Deployment, wanted ebb.Settings) error {
	if wanted.Model != d.Model && !caller.Holds(ebb.RightDeploy, wanted.Model) {
		return caller.Need(ebb.RightDeploy, wanted.Model)
	}
	if spec := wanted.AutoscalingSpec; spec != d.AutoscalingSpec && spec.InProject() {
		return caller.Need(ebb.RightView, spec)
	}
	return nil
}

// mayReach checks what a deployment would newly do with the credentials of the controller or a pool.
func mayReach(tx *store.Tx, caller *ebb.Caller, d ebb.Deployment, wanted ebb.Config) error {
	var pools []ebb.Pool
	for _, id := range wanted.PoolNames() {
		if wanted.Model != d.Model || !slices.Contains(d.PoolNames(), id) {
			pool, err := tx.Pool(id)
			if err != nil {
				return err
			}
			pools = append(pools, pool)
		}
	}
	return allowed(tx, caller, d.Name, func(a ebb.Allowance) error {
		err := a.CheckScaling(wanted.Scaling, d.Scaling)
		for _, pool := range pools {
			err = cmp.Or(err, a.CheckPool(pool))
		}
		return err
	})
}

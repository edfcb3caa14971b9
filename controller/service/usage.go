package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// UsageReport adds up the running time and cost of one project or of all.
func (s *Service) UsageReport(ctx context.Context, q ebb.UsageQuery) (ebb.UsageReport, error) {
	if err := cmp.Or(s.mayViewSome(ctx), q.Validate().Err()); err != nil {
		return ebb.UsageReport{}, err
	}
	projects, err := map[string]bool{q.Under.Project(): true}, error(nil)
	if q.Under == "" {
		if projects, err = store.View(ctx, s.Store, (*store.Tx).ProjectsWithUsage); err != nil {
			return ebb.UsageReport{}, err
		}
		maps.DeleteFunc(projects, func(id string, _ bool) bool { return s.mayView(ctx, ebb.KindProject.Name("", id)) != nil })
	}
	var usage []ebb.Usage
	for _, project := range slices.Sorted(maps.Keys(projects)) {
		page, err := s.Usage(ctx, ebb.KindProject.Name("", project), q.Period)
		if err != nil {
			return ebb.UsageReport{}, err
		}
		usage = append(usage, slices.DeleteFunc(page.Items, func(u ebb.Usage) bool { return !q.Covers(u) })...)
	}
	if slices.ContainsFunc(q.By, func(key string) bool { return strings.HasPrefix(key, ebb.LabelKey) }) {
		err = s.Store.Read(ctx, func(tx *store.Tx) error { return addPresentLabels(tx, usage) })
	}
	return q.Report(usage), err
}

// addPresentLabels fills in the labels that usage was not recorded with: all of them, for a replica that still runs.
func addPresentLabels(tx *store.Tx, usage []ebb.Usage) (err error) {
	present := map[[2]ebb.Name]ebb.Labels{}
	for i, u := range usage {
		key := [2]ebb.Name{u.Deployment, u.Model}
		if present[key] == nil {
			if present[key], err = tx.UsageLabels(u); err != nil {
				return err
			}
		}
		usage[i].Labels = maps.Clone(present[key])
		maps.Copy(usage[i].Labels, u.Labels)
	}
	return nil
}

// Usage returns a project's running time on the days that start with period, such as "2027-01". Replicas that
// still run count up to now.
func (s *Service) Usage(ctx context.Context, project ebb.Name, period string) (ebb.Page[ebb.Usage], error) {
	if err := ebb.CheckPeriod(period); err != nil {
		return ebb.Page[ebb.Usage]{}, ebb.Invalid("period", "%v", err)
	}
	return s.usage(ctx, project, ebb.UsagePrefix(project.ID())+ebb.Name(period))
}

// usage returns the running time whose name has one of the prefixes, with that of the replicas that owner has now.
func (s *Service) usage(ctx context.Context, owner ebb.Name, prefixes ...ebb.Name) (ebb.Page[ebb.Usage], error) {
	if err := s.mayView(ctx, owner); err != nil {
		return ebb.Page[ebb.Usage]{}, err
	}
	days := map[ebb.Name]ebb.Usage{}
	err := s.Store.Read(ctx, func(tx *store.Tx) error {
		var usage []ebb.Usage
		for _, prefix := range prefixes {
			booked, err := store.Usage.List(tx, prefix)
			if err != nil {
				return err
			}
			usage = append(usage, booked...)
		}
		replicas, err := store.Replicas.List(tx, owner+"/")
		for _, r := range replicas {
			if r.Stage != ebb.Stopped {
				usage = append(usage, r.Usage(s.Now())...)
			}
		}
		for _, u := range usage {
			name := u.Name()
			if slices.ContainsFunc(prefixes, func(prefix ebb.Name) bool { return strings.HasPrefix(string(name), string(prefix)) }) {
				days[name] = u.Plus(days[name])
			}
		}
		return err
	})
	page := ebb.Page[ebb.Usage]{Items: []ebb.Usage{}}
	for _, name := range slices.Sorted(maps.Keys(days)) {
		page.Items = append(page.Items, days[name])
	}
	return page, err
}

// DeploymentUsage is Usage for one deployment's last UsageDays days. It reads nothing of the project's other deployments.
func (s *Service) DeploymentUsage(ctx context.Context, name ebb.Name) (ebb.Page[ebb.Usage], error) {
	if _, err := s.GetDeployment(ctx, name); err != nil {
		return ebb.Page[ebb.Usage]{}, err
	}
	prefixes := make([]ebb.Name, UsageDays)
	for ago := range prefixes {
		prefixes[ago] = ebb.Usage{Day: s.now().AddDate(0, 0, -ago).Format(time.DateOnly), Deployment: name}.Name()
	}
	return s.usage(ctx, name, prefixes...)
}

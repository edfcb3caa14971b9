package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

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

package store

import (
	"maps"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// UsageLabels returns the labels that usage counts under now: its model's, and over those its endpoint's or batch job's.
func (tx *Tx) UsageLabels(u ebb.Usage) (ebb.Labels, error) {
	model, _, err := Models.Find(tx, u.Model)
	if err != nil {
		return nil, err
	}
	endpoint, _, err := Endpoints.Find(tx, u.Deployment.Parent())
	if err != nil {
		return nil, err
	}
	job, _, err := BatchJobs.Find(tx, u.Deployment.Parent())
	labels := ebb.Labels{}
	for _, more := range []ebb.Labels{model.Labels, endpoint.Labels, job.Labels} {
		maps.Copy(labels, more)
	}
	return labels, err
}

// ProjectsWithUsage returns the projects in which a replica runs or has run. It reads one record of each.
func (tx *Tx) ProjectsWithUsage() (map[string]bool, error) {
	projects := map[string]bool{}
	for _, table := range []string{Usage.table, Replicas.table} {
		for after := ebb.Name(""); ; {
			var name ebb.Name
			found, err := tx.one([]any{&name}, "SELECT name FROM "+table+" WHERE name > $1 ORDER BY name LIMIT 1", after)
			if err != nil {
				return nil, err
			} else if !found {
				break
			}
			projects[name.Project()], after = true, ebb.KindProject.Name("", name.Project())+"/"+last
		}
	}
	return projects, nil
}

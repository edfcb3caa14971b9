package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// GetDeployment returns a deployed model with the settings that are in force.
func (s *Service) GetDeployment(ctx context.Context, name ebb.Name) (ebb.DeployedModel, error) {
	d, err := Get(ctx, s, store.Deployments, name)
	return d.DeployedModel, err
}

// ListDeployments returns the deployed models of an endpoint or a project.
func (s *Service) ListDeployments(ctx context.Context, parent ebb.Name, p Paging) (ebb.Page[ebb.DeployedModel], error) {
	records, err := List(ctx, s, store.Deployments, parent+"/", p)
	page := ebb.Page[ebb.DeployedModel]{Items: []ebb.DeployedModel{}, NextPageToken: records.NextPageToken}
	for _, d := range records.Items {
		page.Items = append(page.Items, d.DeployedModel)
	}
	return page, err
}

// Get returns one document.
func Get[T any](ctx context.Context, s *Service, table store.Table[T], name ebb.Name) (T, error) {
	return view(ctx, s, name, func(tx *store.Tx) (T, error) { return table.Get(tx, name) })
}

// The sizes of a page of a list.
const (
	DefaultPageSize = 200
	MaxPageSize     = 1000
)

// Paging picks a page of a list.
type Paging struct {
	Size  int // zero means DefaultPageSize
	Token string
}

// Limit returns how many items the page holds at most.
func (p Paging) Limit() int { return min(cmp.Or(max(p.Size, 0), DefaultPageSize), MaxPageSize) }

// List returns a page of the documents whose names start with prefix.
func List[T any](ctx context.Context, s *Service, table store.Table[T], prefix ebb.Name, p Paging) (ebb.Page[T], error) {
	return view(ctx, s, prefix, func(tx *store.Tx) (ebb.Page[T], error) {
		return table.Page(tx, prefix, p.Token, p.Limit())
	})
}

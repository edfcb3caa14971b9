package service

import (
	"cmp"
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// EndpointView is an endpoint with its deployments, in whatever state, as they all were at one moment.
type EndpointView struct {
	ebb.Endpoint
	Deployments []ebb.Deployment
}

// ViewEndpoint returns one endpoint.
func (s *Service) ViewEndpoint(ctx context.Context, name ebb.Name) (EndpointView, error) {
	return view(ctx, s, name, func(tx *store.Tx) (EndpointView, error) { return viewEndpoint(tx, name) })
}

// ViewEndpoints returns the endpoints of a location.
func (s *Service) ViewEndpoints(ctx context.Context, parent ebb.Name, p Paging) (ebb.Page[EndpointView], error) {
	return viewPage(ctx, s, store.Endpoints, ebb.KindEndpoint.Name(parent, ""), p, func(tx *store.Tx, e ebb.Endpoint) (EndpointView, error) {
		deployments, err := store.Deployments.List(tx, e.Name+"/")
		return EndpointView{e, deployments}, err
	})
}

func viewEndpoint(tx *store.Tx, name ebb.Name) (v EndpointView, err error) {
	if v.Endpoint, err = store.Endpoints.Get(tx, name); err == nil {
		v.Deployments, err = store.Deployments.List(tx, name+"/")
	}
	return v, err
}

func (v EndpointView) checkTraffic() error {
	return cmp.Or(checkSplit(v.Name, v.Traffic, v.Deployments).Err(), admitAll(v.Endpoint, v.Deployments))
}

// ViewDeployment returns one deployment of an EndpointView, without reading the others.
func (s *Service) ViewDeployment(ctx context.Context, name ebb.Name) (ebb.Deployment, error) {
	return Get(ctx, s, store.Deployments, name)
}

// ModelView is one version of a model.
type ModelView struct {
	Model   ebb.Model
	Version ebb.ModelVersion
}

// ViewModel returns the version that follows "@" in the name, by its ID or an alias, or else the default one.
func (s *Service) ViewModel(ctx context.Context, name ebb.Name) (ModelView, error) {
	return view(ctx, s, name, func(tx *store.Tx) (ModelView, error) { return viewModel(tx, name) })
}

// ViewModels returns the default version of each model of a location.
func (s *Service) ViewModels(ctx context.Context, parent ebb.Name, p Paging) (ebb.Page[ModelView], error) {
	return viewPage(ctx, s, store.Models, parent+"/", p, func(tx *store.Tx, m ebb.Model) (ModelView, error) {
		version, err := store.ModelVersions.Get(tx, m.Aliases.Resolve(m.Name))
		return ModelView{m, version}, err
	})
}

// ViewVersions returns a model's versions.
func (s *Service) ViewVersions(ctx context.Context, name ebb.Name, p Paging) (ebb.Page[ModelView], error) {
	m, err := Get(ctx, s, store.Models, name)
	if err != nil {
		return ebb.Page[ModelView]{}, err
	}
	return viewPage(ctx, s, store.ModelVersions, name.At(""), p, func(_ *store.Tx, v ebb.ModelVersion) (ModelView, error) {
		return ModelView{m, v}, nil
	})
}

func viewModel(tx *store.Tx, name ebb.Name) (v ModelView, err error) {
	if v.Model, err = store.Models.Get(tx, name.Base()); err == nil {
		v.Version, err = store.ModelVersions.Get(tx, v.Model.Aliases.Resolve(name))
	}
	return v, err
}

// viewPage is List that completes each document in the same transaction.
func viewPage[T, V any](
	ctx context.Context, s *Service, table store.Table[T], prefix ebb.Name, p Paging, complete func(*store.Tx, T) (V, error),
) (ebb.Page[V], error) {
	return view(ctx, s, prefix, func(tx *store.Tx) (ebb.Page[V], error) {
		page, err := table.Page(tx, prefix, p.Token, p.Limit())
		views := ebb.Page[V]{Items: make([]V, len(page.Items)), NextPageToken: page.NextPageToken}
		for i := 0; err == nil && i < len(page.Items); i++ {
			views.Items[i], err = complete(tx, page.Items[i])
		}
		return views, err
	})
}

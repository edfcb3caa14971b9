package api

import (
	"context"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// documents are resources that are written whole and take effect at once.
type documents[T any] struct {
	kind   *ebb.Kind
	title  string
	get    func(context.Context, ebb.Name) (T, error)
	list   func(context.Context, ebb.Name, service.Paging) (ebb.Page[T], error)
	create func(context.Context, ebb.Name, string, T, service.Options) (T, error)
	update func(context.Context, ebb.Name, T, service.Options) (T, error)
	delete func(context.Context, ebb.Name, service.Options) (service.Empty, error)
}

// stored returns documents that any viewer of them may read straight from their table.
func stored[T any](
	s *service.Service, kind *ebb.Kind, title string, table store.Table[T],
	create func(context.Context, ebb.Name, string, T, service.Options) (T, error),
	update func(context.Context, ebb.Name, T, service.Options) (T, error),
	remove func(context.Context, ebb.Name, service.Options) (service.Empty, error),
) documents[T] {
	return documents[T]{
		kind: kind, title: title, create: create, update: update, delete: remove,
		get: func(ctx context.Context, name ebb.Name) (T, error) { return service.Get(ctx, s, table, name) },
		// By collection, because the table of endpoints also holds those that batch jobs keep under their own names.
		list: func(ctx context.Context, parent ebb.Name, p service.Paging) (ebb.Page[T], error) {
			return service.List(ctx, s, table, kind.Name(parent, ""), p)
		},
	}
}

// atTop adapts the list of a collection that has no parent.
func atTop[T any](list func(context.Context, service.Paging) (ebb.Page[T], error)) func(context.Context, ebb.Name, service.Paging) (ebb.Page[T], error) {
	return func(ctx context.Context, _ ebb.Name, p service.Paging) (ebb.Page[T], error) { return list(ctx, p) }
}

func (d documents[T]) routes() []route {
	noun := d.kind.Noun
	return []route{
		withBody(http.MethodPost, collection(d.kind), "Create"+d.title, "Create one "+noun,
			func(ctx context.Context, c call, body T) (T, error) {
				return d.create(ctx, c.name, c.id, body, c.options)
			}, idParam),
		plain(http.MethodGet, collection(d.kind), "List"+d.title+"s", "List "+noun+"s",
			func(ctx context.Context, c call) (ebb.Page[T], error) { return d.list(ctx, c.name, c.paging) }, pageSizeParam, pageTokenParam),
		plain(http.MethodGet, item(d.kind), "Get"+d.title, "Get one "+noun,
			func(ctx context.Context, c call) (T, error) { return d.get(ctx, c.name) }),
		withBody(http.MethodPut, item(d.kind), "Update"+d.title, "Replace one "+noun+"'s fields",
			func(ctx context.Context, c call, body T) (T, error) { return d.update(ctx, c.name, body, c.options) }),
		plain(http.MethodDelete, item(d.kind), "Delete"+d.title, "Delete one "+noun,
			func(ctx context.Context, c call) (service.Empty, error) { return d.delete(ctx, c.name, c.options) }),
	}
}

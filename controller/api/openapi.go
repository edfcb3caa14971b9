package api

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// describe builds the OpenAPI document from the routes and their Go types, so that it cannot drift from them.
func describe(routes []route, version string) *huma.OpenAPI {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	content := func(t reflect.Type) map[string]*huma.MediaType {
		if t == reflect.TypeFor[download]() {
			return map[string]*huma.MediaType{downloadType: {}}
		}
		return map[string]*huma.MediaType{"application/json": {Schema: schemas.Schema(t, true, "")}}
	}
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Ebb", Version: version},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
		Security: []map[string][]string{{"token": {}}},
	}
	for _, rt := range routes {
		op := &huma.Operation{
			Method: rt.method, Path: rt.path(), OperationID: rt.id, Summary: rt.summary,
			Responses: map[string]*huma.Response{
				"200":     {Description: "Success", Content: content(rt.reply)},
				"default": {Description: "Failure", Content: content(reflect.TypeFor[ebb.ErrorReply]())},
			},
		}
		if rt.request != nil {
			op.RequestBody = &huma.RequestBody{Required: true, Content: content(rt.request)}
		}
		for kind := rt.kind; kind != nil; kind = kind.Parent {
			param := &huma.Param{Name: kind.Placeholder(), In: "path", Required: true, Schema: &huma.Schema{Type: "string"}}
			op.Parameters = append([]*huma.Param{param}, op.Parameters...)
		}
		for _, p := range rt.params {
			op.Parameters = append(op.Parameters, &huma.Param{Name: p.name, In: "query", Description: p.help, Schema: &huma.Schema{Type: p.jsonType}})
		}
		doc.AddOperation(op)
	}
	return doc
}

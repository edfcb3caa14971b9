package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Limits on a request.
const (
	MaxBodyBytes = 1 << 20
	maxRequestID = 128
	bodyTimeout  = 30 * time.Second
	maxWait      = 2 * time.Minute
)

// route is one method of the API. The same value serves requests and describes them in OpenAPI.
type route struct {
	place
	method, id, summary string
	params              []param
	request, reply      reflect.Type // request is nil if there is no body
	handle              func(context.Context, call) (any, error)
}

// place is a path: the name of a resource of some kind, and what follows it.
type place struct {
	kind   *ebb.Kind // nil at the top
	suffix string
}

func (p place) path() string {
	if p.kind == nil {
		return Prefix + strings.TrimPrefix(p.suffix, "/")
	}
	return Prefix + p.kind.Pattern() + p.suffix
}

func item(kind *ebb.Kind) place       { return place{kind, ""} }
func collection(kind *ebb.Kind) place { return place{kind.Parent, "/" + kind.Collection} }

// plain makes a route that takes no body.
func plain[Reply any](method string, at place, id, summary string, fn func(context.Context, call) (Reply, error), params ...param) route {
	if method != http.MethodGet {
		params = append(params, requestIDParam, validateOnlyParam)
	}
	return route{
		place: at, method: method, id: id, summary: summary, params: params, reply: reflect.TypeFor[Reply](),
		handle: func(ctx context.Context, c call) (any, error) { return fn(ctx, c) },
	}
}

// withBody makes a route that takes a JSON body.
func withBody[Body, Reply any](
	method string, at place, id, summary string, fn func(context.Context, call, Body) (Reply, error), params ...param,
) route {
	rt := plain(method, at, id, summary, func(ctx context.Context, c call) (reply Reply, err error) {
		var body Body
		// Unknown fields are refused: a misspelt setting must not be dropped in silence.
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(c.body, []byte("\uFEFF"))))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			return reply, ebb.Errorf(ebb.InvalidArgument, "the body is not valid: %.300v", err)
		}
		if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
			return reply, ebb.Errorf(ebb.InvalidArgument, "the body is not valid: something follows its JSON value")
		}
		return fn(ctx, c, body)
	}, params...)
	rt.request = reflect.TypeFor[Body]()
	return rt
}

func (rt route) serve(w http.ResponseWriter, r *http.Request) (any, error) {
	var c call
	if rt.kind != nil {
		c.name = ebb.Name(strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, Prefix), rt.suffix))
		if err := rt.kind.Check(c.name); err != nil {
			return nil, ebb.Errorf(ebb.InvalidArgument, "%v", err)
		}
	}

	query, err := ebb.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	var broken ebb.Violations
	for _, key := range slices.Sorted(maps.Keys(query)) {
		if i := slices.IndexFunc(rt.params, func(p param) bool { return p.name == key }); i >= 0 {
			broken.Check(key, rt.params[i].parse(&c, query.Get(key)))
		} else {
			// Ignoring a misspelt validate_only would carry the command out.
			return nil, ebb.Errorf(ebb.InvalidArgument, "%s has no parameter %.40q", rt.id, key)
		}
	}
	if err := broken.Err(); err != nil {
		return nil, err
	}

	if rt.request != nil {
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // every real connection supports it
		if c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes)); err != nil {
			return nil, ebb.Errorf(ebb.InvalidArgument, "the body must be at most %d bytes and arrive within %s: %v", MaxBodyBytes, bodyTimeout, err)
		}
		_ = control.SetReadDeadline(time.Time{})
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s?%s\n%s", r.Method, r.URL.Path, query.Encode(), c.body))
	c.options.Fingerprint = hex.EncodeToString(sum[:])
	return rt.handle(r.Context(), c)
}

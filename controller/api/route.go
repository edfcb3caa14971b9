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
	"strconv"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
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

// call is a request, parsed.
type call struct {
	name    ebb.Name // of the resource in the path
	body    []byte
	options service.Options
	paging  service.Paging
	id      string
	mask    ebb.Mask
	timeout ebb.Duration
	wait    ebb.Duration
	span    ebb.Duration
	lines   int
	period  string
	force   bool
}

// param is a query parameter.
type param struct {
	name, jsonType, help string
	parse                func(c *call, value string) error
}

func text(name, help string, field func(*call) *string) param {
	return param{name, "string", help, func(c *call, value string) error {
		*field(c) = value
		return nil
	}}
}

func count(name, help string, field func(*call) *int) param {
	return param{name, "integer", help, func(c *call, value string) (err error) {
		if *field(c), err = strconv.Atoi(value); err != nil || *field(c) < 0 {
			return fmt.Errorf("%.40q is not a count", value)
		}
		return nil
	}}
}

func boolean(name, help string, field func(*call) *bool) param {
	return param{name, "boolean", help, func(c *call, value string) (err error) {
		if *field(c), err = strconv.ParseBool(value); err != nil {
			return errors.New("must be true or false")
		}
		return nil
	}}
}

func duration(name, help string, field func(*call) *ebb.Duration) param {
	return param{name, "string", help, func(c *call, value string) error { return field(c).UnmarshalText([]byte(value)) }}
}

var (
	idParam        = text("id", "The last part of the new resource's name.", func(c *call) *string { return &c.id })
	periodParam    = text("period", "A year, month or day in UTC, such as 2027-01. The default is all time.", func(c *call) *string { return &c.period })
	pageTokenParam = text("page_token", "The next_page_token of the previous page.", func(c *call) *string { return &c.paging.Token })
	pageSizeParam  = count("page_size", fmt.Sprintf("At most %d. The default is %d.", service.MaxPageSize, service.DefaultPageSize),
		func(c *call) *int { return &c.paging.Size })
	linesParam = count("lines", fmt.Sprintf("For each replica; at most %d. The default is %d.", service.MaxLogLines, service.DefaultLogLines),
		func(c *call) *int { return &c.lines })
	timeoutParam = duration("timeout", "How long until the operation fails and is undone. The default is 30m.",
		func(c *call) *ebb.Duration { return &c.timeout })
	waitParam = duration("wait", "How long to wait for it to finish; at most 2m.", func(c *call) *ebb.Duration { return &c.wait })
	maskParam = param{"update_mask", "string", "The fields to change, separated by commas.", func(c *call, value string) error {
		c.mask = ebb.ParseMask(value)
		return nil
	}}
	requestIDParam = param{"request_id", "string", "A random ID. Repeating the request with it within a day returns the first reply.",
		func(c *call, value string) error {
			if c.options.RequestID = value; len(value) > maxRequestID {
				return fmt.Errorf("is longer than %d characters", maxRequestID)
			}
			return nil
		}}
	validateOnlyParam = boolean("validate_only", "Check the request and change nothing.", func(c *call) *bool { return &c.options.ValidateOnly })
)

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

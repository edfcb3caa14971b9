package vertex

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// listRequest is what every request for a list has.
type listRequest interface {
	GetFilter() string
	GetPageSize() int32
	GetPageToken() string
}

// source reads a page of resources, in order of name.
type source[M any] func(service.Paging) (ebb.Page[M], error)

// take reads from token on until it has size items that pass, so that no page is short for the filter's sake.
func (read source[M]) take(size int, token string, pass func(M) bool) (taken ebb.Page[M], err error) {
	for {
		page, err := read(service.Paging{Size: size - len(taken.Items), Token: token})
		if err != nil {
			return taken, err
		}
		taken.Items = append(taken.Items, slices.DeleteFunc(page.Items, func(item M) bool { return !pass(item) })...)
		if token = page.NextPageToken; token == "" || len(taken.Items) == size {
			taken.NextPageToken = token
			return taken, nil
		}
	}
}

// list returns the page that a request asks for, and the next one's token. An order takes reading the whole list.
func list[M proto.Message](request listRequest, orderBy string, read source[M]) ([]M, string, error) {
	var zero M
	descriptor := zero.ProtoReflect().Descriptor()
	filter, err := parseFilter(request.GetFilter(), descriptor)
	if err != nil {
		return nil, "", ebb.Invalid("filter", "%v", err)
	}
	order, err := parseOrder(orderBy, descriptor)
	if err != nil {
		return nil, "", ebb.Invalid("order_by", "%v", err)
	}
	trim, err := parseReadMask(request, descriptor)
	if err != nil {
		return nil, "", err
	}
	token, err := base64.RawURLEncoding.DecodeString(request.GetPageToken())
	offset, notNumber := strconv.ParseUint(cmp.Or(string(token), "0"), 10, 31)
	if err != nil || !ebb.IsPrintable(string(token)) || (orderBy != "" && notNumber != nil) {
		return nil, "", ebb.Invalid("page_token", "is not the next_page_token of this list")
	}
	if request.GetPageSize() < 0 {
		return nil, "", ebb.Invalid("page_size", "must not be negative")
	}

	size := service.Paging{Size: int(request.GetPageSize())}.Limit()
	pass := func(item M) bool { return filter(item.ProtoReflect()) }
	var page ebb.Page[M]
	if orderBy == "" {
		page, err = read.take(size, string(token), pass)
	} else {
		page, err = read.take(math.MaxInt, "", pass)
		slices.SortStableFunc(page.Items, func(a, b M) int { return order(a.ProtoReflect(), b.ProtoReflect()) })
		if page.Items = page.Items[min(int(offset), len(page.Items)):]; len(page.Items) > size {
			page.Items, page.NextPageToken = page.Items[:size], strconv.Itoa(int(offset)+size)
		}
	}
	for _, item := range page.Items {
		trim(item.ProtoReflect())
	}
	return page.Items, base64.RawURLEncoding.EncodeToString([]byte(page.NextPageToken)), err
}

// parseOrder reads a list such as "display_name, create_time desc".
func parseOrder(orderBy string, message protoreflect.MessageDescriptor) (func(a, b protoreflect.Message) int, error) {
	type key struct {
		column
		sign int
	}
	var keys []key
	for term := range strings.FieldsFuncSeq(orderBy, func(r rune) bool { return r == ',' }) {
		name, direction, _ := strings.Cut(strings.TrimSpace(term), " ")
		col, err := findColumn(message, name)
		if err != nil {
			return nil, err
		}
		sign, ok := map[string]int{"": 1, "asc": 1, "desc": -1}[strings.ToLower(strings.TrimSpace(direction))]
		if !ok || len(keys) == message.Fields().Len() {
			return nil, fmt.Errorf(`%.200q is not a short list of fields, each alone or followed by "desc"`, orderBy)
		}
		keys = append(keys, key{col, sign})
	}
	return func(a, b protoreflect.Message) int {
		for _, k := range keys {
			if order := cmp.Compare(k.read(a), k.read(b)); order != 0 {
				return k.sign * order
			}
		}
		return 0
	}, nil
}

// parseReadMask returns what clears the fields that a request does not ask for. A path keeps the whole of its first field.
func parseReadMask(request listRequest, message protoreflect.MessageDescriptor) (func(protoreflect.Message), error) {
	masked, ok := request.(interface{ GetReadMask() *fieldmaskpb.FieldMask })
	if !ok || len(masked.GetReadMask().GetPaths()) == 0 || slices.Contains(masked.GetReadMask().GetPaths(), "*") {
		return func(protoreflect.Message) {}, nil
	}
	kept := map[protoreflect.FieldDescriptor]bool{}
	for _, path := range masked.GetReadMask().GetPaths() {
		name, _, _ := strings.Cut(path, ".")
		field := fieldNamed(message, name)
		if field == nil {
			return nil, ebb.Invalid("read_mask", "%s has no field %.80q", message.Name(), name)
		}
		kept[field] = true
	}
	return func(m protoreflect.Message) {
		for field := range m.Range {
			if !kept[field] {
				m.Clear(field)
			}
		}
	}, nil
}

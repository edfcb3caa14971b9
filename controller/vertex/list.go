package vertex

import (
	"encoding/base64"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// listRequest is what every request for a list has.
type listRequest interface {
	proto.Message
	GetFilter() string
	GetPageSize() int32
	GetPageToken() string
}

var errPageToken = ebb.Invalid("page_token", "is not the next_page_token of this list")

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

// list returns the page that a request asks for, and the next one's token.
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
	if err != nil || !ebb.IsPrintable(string(token)) {
		return nil, "", errPageToken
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
		page, err = sortedList[M]{read, pass, order, queryOf(request, orderBy)}.page(size, string(token))
	}
	for _, item := range page.Items {
		trim(item.ProtoReflect())
	}
	return page.Items, base64.RawURLEncoding.EncodeToString([]byte(page.NextPageToken)), err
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

package vertex

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	keptLists = 8
	keptFor   = time.Minute
)

// remainders has what follows the latest page of some sorted lists, so that paging through one reads it only once.
// Each is kept under its query and its page token, and is given out once.
var remainders, _ = lru.New[string, []proto.Message](keptLists) // it fails only for a size below 1

// sortedList is a list in an order that the store does not have.
type sortedList[M proto.Message] struct {
	read  source[M]
	pass  func(M) bool
	order func(a, b protoreflect.Message) int
	query string // all that decides its items and their order
}

// page takes a token that is an offset and a random word. The offset is enough when the remainder is gone.
func (l sortedList[M]) page(size int, token string) (page ebb.Page[M], _ error) {
	number, _, _ := strings.Cut(cmp.Or(token, "0"), "-")
	offset, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return page, errPageToken
	}
	rest, err := l.from(int(offset), token)
	if err != nil {
		return page, err
	}
	for _, item := range rest[:min(size, len(rest))] {
		page.Items = append(page.Items, item.(M))
	}
	if len(rest) > size {
		page.NextPageToken = fmt.Sprint(int(offset)+size, "-", rand.Text())
		key := l.query + page.NextPageToken
		remainders.Add(key, rest[size:])
		time.AfterFunc(keptFor, func() { remainders.Remove(key) })
	}
	return page, nil
}

func (l sortedList[M]) from(offset int, token string) (rest []proto.Message, _ error) {
	if rest, kept := remainders.Peek(l.query + token); kept && remainders.Remove(l.query+token) {
		_, err := l.read(service.Paging{Size: 1}) // which checks that this caller may see the list
		return rest, err
	}
	all, err := l.read.take(math.MaxInt, "", l.pass)
	slices.SortStableFunc(all.Items, func(a, b M) int { return l.order(a.ProtoReflect(), b.ProtoReflect()) })
	for _, item := range all.Items[min(offset, len(all.Items)):] {
		rest = append(rest, item)
	}
	return rest, err
}

// queryOf returns all of a request but its page token.
func queryOf(request proto.Message, orderBy string) string {
	m := proto.Clone(request).ProtoReflect()
	m.Clear(fieldNamed(m.Descriptor(), "page_token"))
	return fmt.Sprintf("%s %q %q", m.Descriptor().Name(), m.Interface(), orderBy)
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

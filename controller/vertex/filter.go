package vertex

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const maxFilterBytes = 4096

// condition is a filter, or a part of one.
type condition func(protoreflect.Message) bool

// column is a field that lists can be filtered and ordered by.
type column struct {
	read  func(protoreflect.Message) string // in a form that sorts
	parse func(literal string) (string, error)
}

const sortableTime = "2006-01-02T15:04:05.000000000"

func findColumn(message protoreflect.MessageDescriptor, name string) (column, error) {
	col := column{parse: func(literal string) (string, error) { return literal, nil }}
	switch field := fieldNamed(message, name); {
	case name == strings.ToLower(string(message.Name())): // such as "endpoint", which stands for the ID
		col.read = func(m protoreflect.Message) string { return ebb.Name(m.Get(fieldNamed(message, "name")).String()).ID() }
	case field == nil || field.IsList() || field.IsMap():
	case field.Enum() != nil:
		values := field.Enum().Values()
		col.read = func(m protoreflect.Message) string { return string(values.ByNumber(m.Get(field).Enum()).Name()) }
		col.parse = func(literal string) (string, error) {
			if values.ByName(protoreflect.Name(literal)) == nil {
				return "", fmt.Errorf("%.80q is not a %s", literal, field.Enum().Name())
			}
			return literal, nil
		}
	case field.Kind() == protoreflect.BoolKind:
		col.read = func(m protoreflect.Message) string { return m.Get(field).String() }
		col.parse = func(literal string) (string, error) {
			value, err := strconv.ParseBool(literal)
			if err != nil {
				return "", fmt.Errorf("%.80q is neither true nor false", literal)
			}
			return strconv.FormatBool(value), nil
		}
	case field.Message() == nil:
		col.read = func(m protoreflect.Message) string { return m.Get(field).String() }
	case field.Message().Name() == "Timestamp":
		col.read = func(m protoreflect.Message) string {
			return m.Get(field).Message().Interface().(*timestamppb.Timestamp).AsTime().Format(sortableTime)
		}
		col.parse = func(literal string) (string, error) {
			t, err := time.Parse(time.RFC3339, literal)
			if err != nil {
				return "", fmt.Errorf(`%.80q is not a quoted time such as "2027-01-31T12:00:00Z"`, literal)
			}
			return t.UTC().Format(sortableTime), nil
		}
	}
	if col.read == nil {
		return col, fmt.Errorf("%.80q is not a field of %s that holds one text, state or time", name, message.Name())
	}
	return col, nil
}

var filterToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"(?:\\.|[^"\\])*"|'[^']*'|[!<>]=|[^\s"'!<>=:()-][^\s"'!<>=:()]*|\S`)
})

// filterParser reads Google's filter language (AIP-160) without its functions. In it, OR binds tighter than AND.
type filterParser struct {
	message protoreflect.MessageDescriptor
	tokens  []string
	err     error // the first; it also ends the tokens
}

func parseFilter(text string, message protoreflect.MessageDescriptor) (condition, error) {
	if len(text) > maxFilterBytes {
		return nil, fmt.Errorf("is longer than %d bytes", maxFilterBytes)
	}
	p := &filterParser{message: message, tokens: filterToken().FindAllString(text, -1)}
	filter := p.all()
	if len(p.tokens) > 0 {
		p.fail(errors.New(`has a ")" too many`))
	}
	return filter, p.err
}

func (p *filterParser) fail(err error) {
	if err != nil {
		p.tokens, p.err = nil, cmp.Or(p.err, err)
	}
}

func (p *filterParser) skip(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

// next returns the next token, without its quotes.
func (p *filterParser) next() string {
	if len(p.tokens) == 0 {
		p.fail(errors.New(`ends too soon; it takes terms such as display_name="chat" or labels.team:*`))
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	switch {
	case token == `"` || token == "'":
		p.fail(errors.New("has a quote that is not closed"))
	case token[0] == '\'':
		return token[1 : len(token)-1]
	case token[0] == '"':
		return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(token[1 : len(token)-1])
	}
	return token
}

// all reads terms that are joined by AND, or by nothing.
func (p *filterParser) all() condition {
	var parts []condition
	for len(p.tokens) > 0 && p.tokens[0] != ")" {
		if len(parts) > 0 {
			p.skip("AND")
		}
		parts = append(parts, p.either())
	}
	return func(m protoreflect.Message) bool {
		return !slices.ContainsFunc(parts, func(c condition) bool { return !c(m) })
	}
}

func (p *filterParser) either() condition {
	parts := []condition{p.term()}
	for p.skip("OR") {
		parts = append(parts, p.term())
	}
	return func(m protoreflect.Message) bool {
		return slices.ContainsFunc(parts, func(c condition) bool { return c(m) })
	}
}

func (p *filterParser) term() condition {
	switch {
	case p.skip("NOT") || p.skip("-"):
		inner := p.term()
		return func(m protoreflect.Message) bool { return !inner(m) }
	case p.skip("("):
		inner := p.all()
		if !p.skip(")") {
			p.fail(errors.New(`lacks a ")"`))
		}
		return inner
	}
	name := p.next()
	if name == "labels." { // and a quoted key
		name += p.next()
	}
	operator, literal := p.next(), p.next()
	if name == "labels" && operator == ":" {
		name, literal = "labels."+literal, "*"
	}

	labels := fieldNamed(p.message, "labels")
	if key, ok := strings.CutPrefix(name, "labels."); ok && labels != nil {
		test := p.test(operator, literal)
		return func(m protoreflect.Message) bool {
			value := m.Get(labels).Map().Get(protoreflect.ValueOfString(key).MapKey())
			return (value.IsValid() && test(value.String())) || (!value.IsValid() && operator == "!=")
		}
	}
	col, err := findColumn(p.message, name)
	if err == nil {
		literal, err = col.parse(literal)
	}
	p.fail(err)
	test := p.test(operator, literal)
	return func(m protoreflect.Message) bool { return test(col.read(m)) }
}

func (p *filterParser) test(operator, literal string) func(string) bool {
	if operator == ":" {
		if !strings.Contains(literal, "*") {
			return func(value string) bool { return strings.Contains(value, literal) }
		}
		pattern, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(literal), `\*`, ".*") + "$")
		p.fail(err)
		return func(value string) bool { return pattern.MatchString(value) }
	}
	passing, ok := map[string][]int{"=": {0}, "!=": {-1, 1}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}[operator]
	if !ok {
		p.fail(fmt.Errorf("has %.40q where one of = != < <= > >= : belongs", operator))
	}
	return func(value string) bool { return slices.Contains(passing, cmp.Compare(value, literal)) }
}

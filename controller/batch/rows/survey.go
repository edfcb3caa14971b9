package rows

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Survey is a first reading of a job's files. It counts their rows, refuses a file that is ambiguous, and gives each
// CSV column one type, so that a text of "42" is not sent as a number, nor a number of "n/a" as text.
type Survey struct {
	Format
	tallies map[string]*tally
	first   ebb.URI  // the first CSV file,
	sent    []string // and the columns that it sends
}

// tally counts the cells of a column that are not empty.
type tally struct {
	numbers, booleans, texts int64
	missing                  int64 // words for "no value", which say nothing of the type
	misspelt                 int64 // numbers that JSON does not accept, which their rows will report
}

// Add reads a file, and returns how many rows it has.
func (s *Survey) Add(file ebb.URI, content io.Reader) (rows int64, err error) {
	src, err := s.open(file, content)
	t, isTable := src.(*table)
	if err == nil && isTable {
		err = s.checkColumns(t)
	}
	for err == nil {
		if err = src.next(); err != nil {
			break
		}
		if rows++; isTable && t.problem == nil {
			err = s.count(t)
		} else if j, ok := src.(*jsonLines); ok && rows == 1 {
			err = checkFirstLine(file, j.lines)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, err
}

// checkFirstLine refuses indented JSON, some of whose lines would pass for instances.
func checkFirstLine(file ebb.URI, first *lines) error {
	if text := excerpt(first.text); text == "[" || text == "{" {
		return ebb.Errorf(ebb.InvalidArgument, "%s:%d: this is JSON spread over several lines, and JSON Lines has a whole instance on each. "+
			"`jq -c '.[]'` converts a list.", file, first.number)
	}
	return nil
}

// checkColumns refuses files whose arrays would hold different things at one position.
func (s *Survey) checkColumns(t *table) error {
	var sent []string
	for _, col := range t.columns {
		if col.sent && col.name != "" {
			sent = append(sent, col.name)
		}
	}
	if s.first == "" {
		s.first, s.sent, s.tallies = t.file, sent, map[string]*tally{}
	}
	if t.shape.Type == ebb.InstanceArray && len(t.shape.IncludedFields) == 0 && !slices.Equal(sent, s.sent) {
		return t.refuse("the columns are %.40q, but in %s they are %.40q. Set instance_config.included_fields to give them one order.", sent, s.first, s.sent)
	}
	return nil
}

// misspeltNumber matches numbers as people and spreadsheets write them: "1,5", "1,234.50", ".5", "$12", "(3)", "7%".
var misspeltNumber = regexp.MustCompile(`^[-+−(]?[$€£]? ?-?([1-9]\d{0,2}([,.'’ \x{a0}\x{202f}]\d{3})+([.,]\d+)?|(0|[1-9]\d*)([.,]\d*)?|[.,]\d+)` +
	`[ \x{a0}]?[%€)-]?$`)

var missingValues = []string{"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", `\N`, "-", "?"}

func (s *Survey) count(t *table) error {
	allQuoted := !slices.ContainsFunc(t.cells, func(c cell) bool { return !c.quoted && c.text != "" })
	for i, col := range t.columns {
		c := t.cells[i]
		switch {
		case c.text == "", col.name == "" && !col.sent:
			continue
		case col.name == "":
			return t.refuse("column %d holds %.40q but has no name. The first row must be the header, with no title above it; "+
				"to leave the column out, set instance_config.included_fields.", i+1, c.text)
		case slices.Contains(s.Input.CSV.TextColumns, col.name), slices.Contains(s.Input.CSV.NumberColumns, col.name):
			continue
		}
		n := s.tallies[col.name]
		if n == nil {
			n = &tally{}
			s.tallies[col.name] = n
		}
		switch number := isNumber(c.text); {
		case number && !c.quoted:
			n.numbers++
		case number && allQuoted && col.sent && n.texts == 0:
			return t.refuse("every cell is in quotes, so %q in column %q may be a number or text. "+
				"List the column in number_columns or text_columns of input_config.csv.", c.text, col.name)
		case !c.quoted && isBoolean(c.text):
			n.booleans++
		case slices.Contains(missingValues, c.text):
			n.missing++
		case !number && len(c.text) < 40 && (!c.quoted || strings.Contains(c.text, ",")) && misspeltNumber.MatchString(c.text):
			n.misspelt++
		default:
			n.texts++
		}
	}
	return nil
}

// Types gives a column the type that the job names, or else the one that at least half of its values have.
// A key is a number only if all of them are.
func (s *Survey) Types() ebb.ColumnTypes {
	types := ebb.ColumnTypes{}
	for name, n := range s.tallies {
		switch numeric := n.numbers + n.misspelt; {
		case name == s.Instance.KeyField && *n != (tally{numbers: n.numbers}):
		case numeric > 0 && numeric >= n.texts+n.booleans:
			types[name] = ebb.NumberColumn
		case n.booleans > 0 && n.booleans >= n.texts+numeric:
			types[name] = ebb.BooleanColumn
		}
	}
	for _, name := range s.Input.CSV.NumberColumns {
		types[name] = ebb.NumberColumn
	}
	return types
}

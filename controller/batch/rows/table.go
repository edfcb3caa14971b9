package rows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// table is a CSV file whose first row names its columns.
type table struct {
	*records
	shape   shape
	columns []column
	fields  []field // reused for each row
}

type column struct {
	name       string // empty for the one that a delimiter at the end of each line makes
	quotedName json.RawMessage
	sent       bool
	holds      ebb.ColumnType
}

func openTable(f Format, file ebb.URI, content io.Reader) (*table, error) {
	f.Instance.Type = cmp.Or(f.Instance.Type, ebb.InstanceArray)
	t := &table{records: newRecords(file, content, f.Input.CSV.Delimiter), shape: newShape(f.Instance)}
	if err := t.records.next(); err != nil {
		return nil, err
	}
	if err := t.checkHeader(); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, c := range t.cells {
		name := strings.TrimSpace(c.text)
		if name != "" && names[name] {
			return nil, t.refuse("the header names two columns %q. Rename one; if this row is not the header, put the header first.", name)
		}
		names[name] = true
		t.columns = append(t.columns, column{name, quote(name), t.shape.sends(name), f.Columns[name]})
	}
	config, options := f.Instance, f.Input.CSV
	for _, name := range slices.Concat([]string{config.KeyField}, config.IncludedFields, config.ExcludedFields, options.TextColumns, options.NumberColumns) {
		if name != "" && !names[name] {
			return nil, t.refuse("the job names the column %q, which is not in the header %.300q. The header must be the first row.", name, excerpt(t.raw))
		}
	}
	return t, nil
}

func (t *table) checkHeader() error {
	header := excerpt(t.raw)
	if unsplit := t.problem != nil || (len(t.cells) == 1 && !t.cells[0].quoted); unsplit && !errors.Is(t.problem, errNotUTF8) {
		if i := strings.IndexAny(header, ebb.CSVDelimiters); i >= 0 && rune(header[i]) != t.parser.Comma {
			return t.refuse("the header %.100q seems to be separated by %q. Set input_config.csv.delimiter, and keep the header first.", header, header[i:i+1])
		}
	}
	if t.problem != nil {
		return t.refuse("cannot read the header: %v.", t.problem)
	}
	for _, c := range t.cells {
		if strings.Contains(c.text, "\r") {
			return t.refuse("the lines end in CR alone. Save the file with LF or CRLF.")
		}
		if !c.quoted && isNumber(c.text) {
			return t.refuse("the first row must name the columns, but it holds the number %s. Add a header; if that is a name, put it in quotes.", c.text)
		}
	}
	return nil
}

func (t *table) next() error {
	if err := t.records.next(); err != nil || t.problem != nil {
		return err
	}
	for len(t.cells) > len(t.columns) && t.cells[len(t.cells)-1] == (cell{}) {
		t.cells = t.cells[:len(t.cells)-1]
	}
	for len(t.cells) < len(t.columns) && t.columns[len(t.cells)].name == "" {
		t.cells = append(t.cells, cell{})
	}
	if len(t.cells) != len(t.columns) {
		t.problem = fmt.Errorf("the row has %d cells and the file's first row, its header, has %d. A cell that holds %q must be in quotes",
			len(t.cells), len(t.columns), t.parser.Comma)
	} else if len(t.columns) > 1 && slices.EqualFunc(t.cells, t.columns, func(c cell, col column) bool { return c.text == col.name }) {
		t.problem = errors.New("the row repeats the header")
	}
	return nil
}

func (t *table) row() Row {
	if t.problem != nil {
		return Row{Line: t.line, Text: excerpt(t.raw), Problem: t.problem}
	}
	row := Row{Line: t.line}
	t.fields = t.fields[:0]
	for i, col := range t.columns {
		if col.name == "" {
			continue
		}
		value, err := col.convert(t.cells[i].text)
		t.fields, row.Problem = append(t.fields, field{col.name, col.quotedName, value}), cmp.Or(row.Problem, err)
	}
	var err error
	row.Instance, row.Key, err = t.shape.apply(t.fields)
	row.Whole, row.Problem = row.Instance, cmp.Or(row.Problem, err)
	if len(t.shape.IncludedFields)+len(t.shape.ExcludedFields) > 0 {
		row.Whole = t.shape.join(t.fields)
	}
	return row
}

func (c column) convert(text string) (json.RawMessage, error) {
	switch value := strings.TrimSpace(text); {
	case c.holds == "":
	case value == "":
		return json.RawMessage("null"), nil
	case c.holds == ebb.BooleanColumn && isBoolean(value):
		return json.RawMessage(strings.ToLower(value)), nil
	case c.holds == ebb.NumberColumn && isNumber(value):
		return json.RawMessage(value), nil
	case c.sent:
		return quote(text), fmt.Errorf("column %q holds %ss, and %.40q is not one as JSON writes them. "+
			"Correct it, leave it empty for null, or list the column in input_config.csv.text_columns", c.name, c.holds, text)
	}
	return quote(text), nil
}

func isBoolean(text string) bool {
	return strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
}

// isNumber reports whether text is a number as JSON writes them.
func isNumber(text string) bool {
	digit := func(b byte) bool { return '0' <= b && b <= '9' }
	return text != "" && (text[0] == '-' || digit(text[0])) && digit(text[len(text)-1]) && json.Valid([]byte(text))
}

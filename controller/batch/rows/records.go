package rows

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// cell is one value of a CSV record. Space around it is dropped, unless it is inside the quotes.
type cell struct {
	text   string
	quoted bool
}

// records reads CSV. It feeds the parser a line at a time, which bounds a record's size and shows which cells are quoted.
type records struct {
	file   ebb.URI
	lines  *lines
	parser *csv.Reader

	line    int // where the record starts
	cells   []cell
	problem error

	raw    []byte // the record's lines
	starts []int  // of each line in raw
	fed    int    // how much of raw the parser has had
	quotes int
	breaks int // between cells
}

func newRecords(file ebb.URI, content io.Reader, delimiter string) *records {
	r := &records{file: file, lines: newLines(content)}
	r.parser = csv.NewReader(r)
	r.parser.Comma, r.parser.FieldsPerRecord, r.parser.ReuseRecord = rune(cmp.Or(delimiter, ",")[0]), -1, true
	r.parser.TrimLeadingSpace = delimiter != "\t" // it would swallow empty cells
	return r
}

func (r *records) Read(p []byte) (int, error) {
	for r.fed == len(r.raw) {
		if err := r.lines.next(); err != nil {
			return 0, err
		}
		if len(r.raw) == 0 {
			if !r.lines.tooLong && len(bytes.TrimSpace(r.lines.text)) == 0 {
				continue
			}
			r.line = r.lines.number
		}
		r.countBreaks()
		r.quotes += r.lines.quotes
		r.starts, r.raw = append(r.starts, len(r.raw)), append(r.raw, r.lines.text...)
		if r.lines.tooLong || len(bytes.TrimRight(r.raw, "\r\n")) > ebb.MaxRowBytes {
			return 0, errTooLong
		}
		if r.breaks >= ebb.MaxRowFields { // the parser takes 40 bytes for each, even if it is empty
			return 0, errTooWide
		}
	}
	n := copy(p, r.raw[r.fed:])
	r.fed += n
	return n, nil
}

// countBreaks adds the delimiters of the latest line that are outside quotes.
func (r *records) countBreaks() {
	quoted := r.quotes%2 == 1
	for part := range bytes.SplitSeq(r.lines.text, []byte{'"'}) {
		if !quoted {
			r.breaks += bytes.Count(part, []byte{byte(r.parser.Comma)})
		}
		quoted = !quoted
	}
}

// next moves to the next record that is not empty. Spreadsheets save an empty row as ",,,".
func (r *records) next() error {
	for {
		err := r.parse()
		if err != nil || r.problem != nil || slices.ContainsFunc(r.cells, func(c cell) bool { return c.text != "" }) {
			return err
		}
	}
}

func (r *records) parse() error {
	r.raw, r.starts, r.cells, r.fed, r.quotes, r.breaks, r.problem = r.raw[:0], r.starts[:0], r.cells[:0], 0, 0, 0, nil
	values, err := r.parser.Read()
	syntax, malformed := errors.AsType[*csv.ParseError](err)
	switch {
	case errors.Is(err, errTooLong), errors.Is(err, errTooWide):
		r.problem = err
		return r.skipRest()
	case malformed && len(r.starts) > 1: // it may have swallowed any number of rows
		return r.unclosed()
	case malformed:
		r.problem = fmt.Errorf(`%w, at character %d. Put the cell in quotes, and write a quote inside it as ""`, syntax.Err, syntax.Column)
	case err != nil:
		return err
	case !utf8.Valid(r.raw):
		r.problem = errNotUTF8
	default:
		first, _ := r.parser.FieldPos(0)
		for i, text := range values {
			line, column := r.parser.FieldPos(i)
			at := r.starts[line-first] + column - 1
			quoted := at < len(r.raw) && r.raw[at] == '"'
			if !quoted {
				text = strings.TrimSpace(text)
			}
			r.cells = append(r.cells, cell{text, quoted})
		}
	}
	return nil
}

// skipRest passes over what is left of a record that is too long or too wide.
func (r *records) skipRest() error {
	for r.quotes%2 == 1 {
		if err := r.lines.next(); errors.Is(err, io.EOF) {
			return r.unclosed()
		} else if err != nil {
			return err
		}
		r.quotes += r.lines.quotes
	}
	return nil
}

func (r *records) unclosed() error {
	return r.refuse(`a quote opens in this row and is not closed properly, so the rows after it cannot be told apart. Write a quote inside a cell as "".`)
}

// refuse returns an error about the whole file, at the present record.
func (r *records) refuse(format string, args ...any) error {
	return ebb.Errorf(ebb.InvalidArgument, "%s:%d: %s", r.file, r.line, fmt.Sprintf(format, args...))
}

// Package rows turns JSON Lines and CSV into instances. It never decodes a number, so none is rounded.
//
// A fault of one row is that row's Problem. A fault that puts the whole file in doubt is an *ebb.Error.
package rows

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Row is one unit of work.
type Row struct {
	File ebb.URI
	Line int // where it starts

	Instance json.RawMessage // what the model gets
	Whole    json.RawMessage // with the fields that the model does not get; nil if the row cannot be parsed
	Key      json.RawMessage // nil without a key field
	Text     string          // the start of a row that cannot be parsed
	Problem  error           // why it cannot be sent
}

// Source says where the row is.
func (r Row) Source() string { return fmt.Sprintf("%s:%d", r.File, r.Line) }

// Format reads the files of one job.
type Format struct {
	Input    ebb.BatchInput
	Instance ebb.InstanceConfig
	Columns  ebb.ColumnTypes // as the Survey of all the files found them
}

// Read returns a file's rows after the first skip. The same bytes always give the same rows. An error ends them.
func (f Format) Read(file ebb.URI, content io.Reader, skip int64) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		src, err := f.open(file, content)
		for n := int64(0); err == nil; n++ {
			if err = src.next(); err != nil || n < skip {
				continue
			}
			row := src.row()
			if row.File = file; len(row.Instance) > ebb.MaxRowBytes {
				row = Row{File: file, Line: row.Line, Key: row.Key, Text: excerpt(row.Instance), Problem: errTooLong}
			}
			if !yield(row, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(Row{}, err)
		}
	}
}

// source steps through a file. Finding a row is apart from converting it, which counting and skipping do not need.
type source interface {
	next() error // io.EOF at the end
	row() Row
}

func (f Format) open(file ebb.URI, content io.Reader) (source, error) {
	if f.Input.Format == ebb.FormatCSV {
		return openTable(f, file, content)
	}
	return &jsonLines{lines: newLines(content), shape: newShape(f.Instance)}, nil
}

var (
	errTooLong = fmt.Errorf("the row is longer than the limit of %d MiB", ebb.MaxRowBytes>>20)
	errTooWide = fmt.Errorf("the row has more than the limit of %d fields", ebb.MaxRowFields)
	errNotUTF8 = errors.New("the row is not UTF-8 text; save the file as UTF-8, uncompressed")
)

func excerpt(text []byte) string { return string(bytes.TrimSpace(text[:min(len(text), 1000)])) }

// lines reads lines of any length in bounded memory.
type lines struct {
	reader *bufio.Reader
	number int
	text   []byte // with its line ending; only the start if tooLong
	// tooLong lines are dropped, so the quotes in them are counted here, for CSV to find the end of the row.
	tooLong bool
	quotes  int
}

func newLines(content io.Reader) *lines {
	return &lines{reader: bufio.NewReaderSize(textfile.Decode(content), 64<<10)}
}

func (l *lines) next() error {
	l.text, l.tooLong, l.quotes = l.text[:0], false, 0
	for {
		chunk, err := l.reader.ReadSlice('\n')
		l.quotes += bytes.Count(chunk, []byte{'"'})
		if l.tooLong = l.tooLong || len(l.text)+len(bytes.TrimRight(chunk, "\r\n")) > ebb.MaxRowBytes; !l.tooLong {
			l.text = append(l.text, chunk...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(l.text) > 0:
			l.number++
			l.text = bytes.TrimPrefix(l.text, []byte("\uFEFF")) // of a file that was appended to another
			return nil
		default:
			return err
		}
	}
}

type jsonLines struct {
	*lines
	shape shape
}

func (j *jsonLines) next() error {
	for {
		if err := j.lines.next(); err != nil || j.tooLong || len(bytes.TrimSpace(j.text)) > 0 {
			return err
		}
	}
}

func (j *jsonLines) row() Row {
	row := Row{Line: j.number}
	var compact bytes.Buffer
	if j.tooLong {
		row.Problem = errTooLong
	} else if !utf8.Valid(j.text) {
		row.Problem = errNotUTF8
	} else if err := json.Compact(&compact, bytes.TrimSpace(j.text)); err != nil {
		row.Problem = fmt.Errorf("the line is not one JSON value: %w. JSON Lines has a whole instance on each line, with no comma after it", err)
	}
	if row.Problem != nil {
		row.Text = excerpt(j.text)
		return row
	}
	row.Whole, row.Instance = compact.Bytes(), compact.Bytes()
	if j.shape.Given() {
		var fields []field
		if fields, row.Problem = splitObject(row.Whole); row.Problem == nil {
			row.Instance, row.Key, row.Problem = j.shape.apply(fields)
		}
	}
	return row
}

package simulate

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
)

// maxRow is the most bytes in one row. The header must lie within as many.
const maxRow = 1 << 20

// monday is where a trace starts whose times are mere seconds.
var monday = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

// Timing gives service times to a trace that has none.
type Timing struct {
	Base, PerInputToken, PerOutputToken time.Duration
	// Fixed, if it is set, is every request's service time, whatever the trace says.
	Fixed time.Duration
}

// DefaultTiming is that of a mid-sized language model on one GPU.
var DefaultTiming = Timing{Base: 50 * time.Millisecond, PerInputToken: 200 * time.Microsecond, PerOutputToken: 30 * time.Millisecond}

// ReadCSV reads a trace, plain or gzipped. Its errors name the line.
func ReadCSV(file io.Reader, timing Timing) (Trace, error) {
	text, err := decode(file)
	if err != nil {
		return Trace{}, err
	}
	l, skipped, err := findLayout(text, timing)
	if err != nil {
		return Trace{}, err
	}
	// The allowance is renewed for each row, so that a stray quote cannot swallow a huge file. The parser reads a little ahead.
	limited := &io.LimitedReader{R: text}
	rows := l.reader(limited)
	var requests pile
	for line := skipped; ; {
		limited.N = maxRow + 8<<10
		row, err := rows.Read()
		syntax, malformed := errors.AsType[*csv.ParseError](err)
		switch {
		case limited.N == 0:
			return Trace{}, fmt.Errorf("the row after line %d is longer than 1 MiB. Is a quote left open?", line)
		case errors.Is(err, io.EOF):
			return l.trace(requests.join())
		case malformed:
			return Trace{}, fmt.Errorf("line %d: %w", skipped+syntax.StartLine, syntax.Err)
		case err != nil:
			return Trace{}, fmt.Errorf("after line %d: %w", line, err)
		}
		line, _ = rows.FieldPos(0)
		line += skipped
		if !slices.ContainsFunc(row, filled) {
			continue
		}
		request, err := l.parse(row)
		switch {
		case err != nil && slices.Equal(names(row), l.names): // files that were joined repeat their header
		case err != nil:
			return Trace{}, fmt.Errorf("line %d: %w", line, err)
		case requests.len() == MaxRequests:
			return Trace{}, fmt.Errorf("line %d: the limit is %d requests. Replay a part of the file", line, MaxRequests)
		default:
			requests.add(request)
		}
	}
}

// pile collects requests in pieces. One slice that grew to the limit would take three times their memory on the way.
type pile struct {
	full [][]Request
	last []Request
}

const pieceSize = 1 << 16

func (p *pile) add(r Request) {
	if len(p.last) == pieceSize {
		p.full, p.last = append(p.full, p.last), make([]Request, 0, pieceSize)
	}
	p.last = append(p.last, r)
}

func (p *pile) len() int { return len(p.full)*pieceSize + len(p.last) }

func (p *pile) join() []Request { return slices.Concat(append(p.full, p.last)...) }

func decode(file io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReader(file)
	content := io.Reader(raw)
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if content, err = gzip.NewReader(raw); err != nil {
			return nil, err
		}
	}
	return bufio.NewReaderSize(textfile.Decode(content), maxRow), nil
}

// findLayout reads up to the first row of data, past any title above the header, and returns how many lines that took.
func findLayout(text *bufio.Reader, timing Timing) (*layout, int, error) {
	head, err := text.Peek(maxRow)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	if bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n")) {
		return nil, 0, errors.New("its lines end in CR alone. Save it with LF or CRLF")
	}
	var first []byte
	var problem error
	lines, size := 0, 0
	for line := range bytes.Lines(head) {
		for _, comma := range ",;\t" {
			l := &layout{comma: comma, timing: timing}
			row, _ := l.reader(bytes.NewReader(line)).Read() // a line that is not CSV is no header
			if first == nil && l.guess(row) {
				_, err := text.Discard(size)
				return l, lines, err
			}
			if isHeader, err := l.name(row); err != nil && problem == nil {
				problem = fmt.Errorf("line %d: %w", lines+1, err)
			} else if isHeader && err == nil {
				_, err := text.Discard(size + len(line))
				return l, lines + 1, err
			}
		}
		if trimmed := bytes.TrimSpace(line); first == nil && len(trimmed) > 0 {
			first = trimmed
		}
		if lines, size = lines+1, size+len(line); lines == 50 {
			break
		}
	}
	switch {
	case problem != nil:
		return nil, 0, problem
	case first == nil:
		return nil, 0, errors.New("it is empty")
	}
	return nil, 0, fmt.Errorf("it starts with %.80q, but needs a CSV header that names the time of each request, such as t_seconds,service_seconds", first)
}

func (l *layout) reader(text io.Reader) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord, r.TrimLeadingSpace = l.comma, -1, true, l.comma != '\t'
	return r
}

func (l *layout) trace(requests []Request) (Trace, error) {
	if l.holdsSerialDates(requests) {
		return Trace{}, fmt.Errorf("%s holds numbers such as %.2f, which is how a spreadsheet counts days. Save them as dates such as 2024-05-10 14:30:00, "+
			"or name the column t_seconds if they are seconds", l.time.title, requests[0].Time)
	}
	t, err := NewTrace(l.rebase(requests), requests)
	if l.timing.Fixed == 0 {
		t.ServiceColumn, t.FromTokens = l.service.title, l.service.index < 0
	}
	return t, err
}

// holdsSerialDates reports whether times with no unit could all be a spreadsheet's days, within one year from 2000 to 2099.
func (l *layout) holdsSerialDates(requests []Request) bool {
	const year2000, year2100 = 36526, 73051
	unlike := func(r Request) bool {
		return r.Time < year2000 || r.Time >= year2100 || math.Abs(r.Time-requests[0].Time) > float64(MaxSpan/day)
	}
	name := l.names[l.time.index]
	return l.numeric && name != "seconds" && slices.Contains(timeNames, name) && len(requests) > 1 && !slices.ContainsFunc(requests, unlike)
}

// rebase makes times count from the trace's start, and returns when that was.
func (l *layout) rebase(requests []Request) time.Time {
	first := math.Inf(1)
	for _, r := range requests {
		first = min(first, r.Time)
	}
	start := l.epoch
	switch {
	case !start.IsZero():
	case first <= time.Hour.Seconds():
		return monday // they count from the start already
	case first < MaxSpan.Seconds():
		start = monday
	default:
		start = time.Unix(0, 0).UTC()
	}
	for i := range requests {
		requests[i].Time -= first
	}
	return start.Add(time.Duration(first * float64(time.Second)))
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

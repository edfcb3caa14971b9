package simulate

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// The names that columns go by, the likeliest first, in lower case and with only their letters.
var (
	timeNames    = []string{"t", "timestamp", "arrivaltime", "arrival", "requesttime", "starttime", "time", "ts", "datetime", "seconds"}
	serviceNames = []string{"service", "servicetime", "duration", "exectime", "latency"}
	inputNames   = []string{"contexttokens", "inputtokens", "prompttokens", "requesttokens", "inputlength"}
	outputNames  = []string{"generatedtokens", "outputtokens", "completiontokens", "responsetokens", "outputlength"}

	// units are what the name of a time or a duration may end in, and how many of each make a second.
	units = []struct {
		suffix    string
		perSecond float64
	}{{"", 1}, {"s", 1}, {"sec", 1}, {"seconds", 1}, {"ms", 1000}, {"milliseconds", 1000}}

	// None has the month and the day in an order that people disagree on. Each also takes fractions of a second.
	timeLayouts = []string{
		time.DateTime, time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07",
		"2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 UTC", "2006/01/02 15:04:05",
	}
)

// column is where a value is found.
type column struct {
	index     int // -1 if it is absent
	title     string
	perSecond float64
}

// layout reads the rows of one file.
type layout struct {
	comma  rune
	timing Timing

	names                        []string
	time, service, input, output column

	numeric    bool      // times are numbers
	epoch      time.Time // else they are dates, and this is the first row's
	timeLayout string
}

func names(row []string) (names []string) {
	for _, cell := range row {
		names = append(names, strings.Map(func(r rune) rune {
			if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
				return -1
			}
			return unicode.ToLower(r)
		}, cell))
	}
	return names
}

// name takes a row as the header, if it names a time.
func (l *layout) name(row []string) (isHeader bool, err error) {
	l.names = names(row)
	find := func(candidates []string) column {
		for _, name := range candidates {
			for _, unit := range units {
				if i := slices.Index(l.names, name+unit.suffix); i >= 0 {
					return column{i, strings.TrimSpace(row[i]), unit.perSecond}
				}
			}
		}
		return column{index: -1}
	}
	l.time, l.service, l.input, l.output = find(timeNames), find(serviceNames), find(inputNames), find(outputNames)
	if l.time.index >= 0 && l.timing.Fixed == 0 && l.service.index < 0 && (l.input.index < 0 || l.output.index < 0) {
		err = errors.New("the header needs service_seconds, or both input_tokens and output_tokens. With neither, give --service-time")
	}
	return l.time.index >= 0, err
}

// guess takes a row as the first of a file with no header, if it is a time and a service time.
func (l *layout) guess(row []string) bool {
	trial := *l
	header := []string{"time", "service"}
	if len(row) == 0 || len(row) > len(header) {
		return false
	}
	if _, err := trial.name(header[:len(row)]); err != nil {
		return false
	}
	if _, err := trial.parse(row); err != nil {
		return false
	}
	*l = trial
	return true
}

func (l *layout) parse(row []string) (r Request, err error) {
	// A decimal comma that is not quoted shifts the columns, and must not pass for other numbers.
	if len(row) > len(l.names) && slices.ContainsFunc(row[len(l.names):], filled) {
		return r, fmt.Errorf("it has %d fields, and the header has %d", len(row), len(l.names))
	}
	if r.Time, err = l.arrival(row); err != nil {
		return r, err
	}
	switch t := l.timing; {
	case t.Fixed > 0:
		r.Service = t.Fixed.Seconds()
	case l.service.index >= 0:
		r.Service, err = l.seconds(row, l.service)
	default:
		var input, output float64
		if input, err = l.tokens(row, l.input); err == nil {
			output, err = l.tokens(row, l.output)
		}
		r.Service = t.Base.Seconds() + input*t.PerInputToken.Seconds() + output*t.PerOutputToken.Seconds()
	}
	if err == nil && r.Service > MaxService.Seconds() {
		err = fmt.Errorf("the request takes %.6g seconds, and the limit is a day", r.Service)
	}
	return r, err
}

// arrival returns a row's time, which must be of the same kind as the first row's.
func (l *layout) arrival(row []string) (float64, error) {
	text := l.time.in(row)
	if !l.numeric && l.epoch.IsZero() {
		_, err := l.number(text)
		l.numeric = err == nil
	}
	if l.numeric {
		seconds, err := l.seconds(row, l.time)
		if seconds > 1e10 { // as Unix time, past the year 2286
			return 0, fmt.Errorf("%s is %.40s, which is too large for seconds. If it is in milliseconds, name the column timestamp_ms", l.time.title, text)
		}
		return seconds, err
	}
	at, err := time.Parse(l.timeLayout, text)
	for i := 0; i < len(timeLayouts) && (err != nil || l.timeLayout == ""); i++ {
		l.timeLayout = timeLayouts[i]
		at, err = time.Parse(l.timeLayout, text)
	}
	if err != nil || at.IsZero() {
		return 0, fmt.Errorf("%s is %.40q. Times must all be seconds, or all be dates such as 2024-05-10 14:30:00.25", l.time.title, text)
	}
	if l.epoch.IsZero() {
		l.epoch = at
	}
	return at.Sub(l.epoch).Seconds(), nil
}

func (c column) in(row []string) string {
	if c.index >= len(row) {
		return ""
	}
	return strings.TrimSpace(row[c.index])
}

func (l *layout) number(text string) (float64, error) {
	if l.comma == ';' { // spreadsheets use semicolons where the comma is the decimal mark
		text = strings.Replace(text, ",", ".", 1)
	}
	return strconv.ParseFloat(text, 64)
}

func (l *layout) seconds(row []string, c column) (float64, error) {
	n, err := l.number(c.in(row))
	if err != nil || !(n >= 0) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("%s is %.40q, but must be a number of 0 or more, such as 1.25", c.title, c.in(row))
	}
	return n / c.perSecond, nil
}

// tokens is strict, because 1.000 may be one or a thousand.
func (l *layout) tokens(row []string, c column) (float64, error) {
	text := c.in(row)
	n, err := strconv.ParseFloat(text, 64)
	if _, decimals, _ := strings.Cut(text, "."); err != nil || n < 0 || n != math.Trunc(n) || math.IsInf(n, 0) || decimals == "000" {
		return 0, fmt.Errorf("%s is %.40q, but must be a whole number with no separators, such as 1200", c.title, text)
	}
	return n, nil
}

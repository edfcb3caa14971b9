package display

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
)

// Tone is how a piece of text stands out, where there is colour. The words never depend on it.
type Tone string

// The tones, as the parameters of their escape sequences.
const (
	Plain Tone = ""
	Bold  Tone = "1"
	Faint Tone = "2"
	Bad   Tone = "31"
	Good  Tone = "32"
	Warn  Tone = "33"
	Busy  Tone = "36"
)

// Span is a piece of a line. Only Tone's methods make one, so its text is safe.
type Span struct {
	text string
	tone Tone
}

// Of returns text in this tone.
func (t Tone) Of(text string) Span { return Span{Safe(text), t} }

// Sprintf is Of with a format.
func (t Tone) Sprintf(format string, args ...any) Span { return t.Of(fmt.Sprintf(format, args...)) }

// Spans returns plain cells.
func Spans(texts ...string) []Span {
	spans := make([]Span, len(texts))
	for i, text := range texts {
		spans[i] = Plain.Of(text)
	}
	return spans
}

// Page collects lines, and writes them at once.
type Page struct {
	out   io.Writer
	lines [][]Span
	// Terminal says whether a person reads the output as it comes.
	Terminal bool
	// Width and Height are the terminal's. Anything else has no end.
	Width, Height int
	colour        bool
}

// NewPage returns an empty page. It has colour only on a terminal, and not if NO_COLOR is set.
func NewPage(out io.Writer) *Page {
	p := &Page{out: out, Width: math.MaxInt, Height: math.MaxInt}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		columns, rows, _ := term.GetSize(int(file.Fd())) // zero if it has not been told
		p.Terminal, p.Width, p.Height = true, cmp.Or(columns, 80), cmp.Or(rows, 24)
		p.colour = p.CanRedraw() && os.Getenv("NO_COLOR") == ""
	}
	return p
}

// CanRedraw reports whether Redraw and Overwrite work here.
func (p *Page) CanRedraw() bool { return p.Terminal && os.Getenv("TERM") != "dumb" }

// Line adds a line.
func (p *Page) Line(spans ...Span) { p.lines = append(p.lines, spans) }

// Gap adds an empty line, unless it would be the first or follow another.
func (p *Page) Gap() {
	if n := len(p.lines); n > 0 && len(p.lines[n-1]) > 0 {
		p.Line()
	}
}

// Heading starts a section.
func (p *Page) Heading(text string) {
	p.Gap()
	p.Line(Bold.Of(text))
}

// Prose adds text after a lead. On a terminal it is wrapped, and stays to the right of the lead.
func (p *Page) Prose(lead, text Span) {
	const narrowest = 30
	indent := widthOf(lead.text)
	for rest := text.text; ; lead = blank(indent) {
		line, _ := cut(rest, max(p.Width-indent-1, narrowest))
		if space := strings.LastIndexByte(line, ' '); len(line) < len(rest) && space > 0 {
			line = line[:space]
		}
		p.Line(lead, Span{line, text.tone})
		if rest = strings.TrimLeft(rest[len(line):], " "); rest == "" {
			return
		}
	}
}

func blank(width int) Span { return Span{text: strings.Repeat(" ", width)} }

// Column describes a column of a table.
type Column struct {
	Title    string
	Right    bool // it holds numbers
	Optional bool // it is left out if all its cells are empty
}

// Columns returns plain columns.
func Columns(titles ...string) []Column {
	all := make([]Column, len(titles))
	for i, title := range titles {
		all[i].Title = title
	}
	return all
}

// Table adds rows with their cells lined up. An empty cell shows as a dash.
func (p *Page) Table(columns []Column, rows [][]Span) {
	var shown, widths []int
	header := make([]Span, len(columns))
	for i, c := range columns {
		widest := 0
		for _, row := range rows {
			widest = max(widest, widthOf(row[i].text))
		}
		if header[i] = Faint.Of(c.Title); widest > 0 || !c.Optional {
			shown, widths = append(shown, i), append(widths, max(widest, widthOf(header[i].text), 1))
		}
	}
	for _, row := range slices.Concat([][]Span{header}, rows) {
		var line []Span
		for n, i := range shown {
			cell := row[i]
			if cell.text == "" {
				cell = Faint.Of("-")
			}
			if pad := widths[n] - widthOf(cell.text); columns[i].Right {
				line = append(line, blank(pad), cell, blank(2))
			} else {
				line = append(line, cell, blank(pad+2))
			}
		}
		p.Line(line[:len(line)-1]...)
	}
}

func (p *Page) render(text *strings.Builder, line []Span, width int) {
	for _, span := range line {
		part, used := cut(span.text, width)
		if width -= used; p.colour && span.tone != Plain {
			part = "\x1b[" + string(span.tone) + "m" + part + "\x1b[0m"
		}
		text.WriteString(part)
	}
}

// String returns the lines as Flush would write them.
func (p *Page) String() string {
	var text strings.Builder
	for _, line := range p.lines {
		p.render(&text, line, math.MaxInt)
		text.WriteByte('\n')
	}
	return text.String()
}

// Flush writes the lines, and empties the page.
func (p *Page) Flush() error { return p.write(p.String()) }

// Redraw is Flush in place of what the screen shows. What does not fit is left out, so that nothing scrolls.
func (p *Page) Redraw() error {
	const home, clearLine, clearRest = "\x1b[H", "\x1b[K", "\x1b[J"
	var text strings.Builder
	text.WriteString(home)
	for _, line := range p.lines[:min(len(p.lines), p.Height-1)] {
		p.render(&text, line, p.Width-1)
		text.WriteString(clearLine + "\n")
	}
	return p.write(text.String() + clearRest)
}

// Overwrite writes spans in place of the line that the cursor is on, and stays there. With none, it clears the line.
func (p *Page) Overwrite(spans ...Span) error {
	var text strings.Builder
	p.render(&text, spans, p.Width-1)
	return p.write("\r" + text.String() + "\x1b[K")
}

func (p *Page) write(text string) error {
	p.lines = nil
	_, err := io.WriteString(p.out, text)
	return err
}

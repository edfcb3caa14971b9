package display_test

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
)

const controls = "a\x1b]0;title\a\u009b2J\x7f\u202eb\r\n"

func TestControlCharactersAreSpeltOut(t *testing.T) {
	if got, want := display.Safe(controls+"\x9b é 日本"), `a\x1b]0;title\a\u009b2J\x7f\u202eb\r\n`+"\uFFFD é 日本"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAProgramsOutputLosesItsColoursAndHidesNothing(t *testing.T) {
	got := display.Lines("\x1b[1;32mINFO\x1b[0m\tup\r\n\r 10%\r 90%\x1b[K\n\n\x1b[2Jgone\n")
	if want := []string{"INFO    up", " 10%", " 90%", "", `\x1b[2Jgone`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONIsExactAndHoldsNoControlCharacter(t *testing.T) {
	var out strings.Builder
	var back string
	if err := display.JSON(&out, controls, true); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != controls {
		t.Errorf("it reads back as %q, %v", back, err)
	}
	if line := strings.TrimSuffix(out.String(), "\n"); display.Safe(line) != line {
		t.Errorf("%q holds a control character", line)
	}
}

func TestNoCellIsAFormula(t *testing.T) {
	var out strings.Builder
	if err := display.CSV(&out, [][]string{{"=1+1", "+1", "-a", "@SUM(A1)", " =1", "\t=1", `a,"b"`, "1.5", ""}}); err != nil {
		t.Fatal(err)
	}
	got, err := csv.NewReader(strings.NewReader(out.String())).Read()
	if want := []string{"'=1+1", "'+1", "'-a", "'@SUM(A1)", "' =1", `\t=1`, `a,"b"`, "1.5", ""}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestATableLinesUpWideCharactersAndDropsUnusedColumns(t *testing.T) {
	p := display.NewPage(nil)
	p.Table([]display.Column{{Title: "NAME"}, {Title: "NOTE", Optional: true}, {Title: "N", Right: true}},
		[][]display.Span{display.Spans("日本語", "", "10"), display.Spans("e\u0301", "", "")})
	if got, want := p.String(), "NAME     N\n日本語  10\ne\u0301        -\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestProseWrapsBesideItsLead(t *testing.T) {
	p := display.NewPage(nil)
	p.Width = 37
	p.Prose(display.Plain.Of("Why: "), display.Plain.Of("the highest target of the last five minutes applies "+strings.Repeat("x", 35)))
	want := "Why: the highest target of the last\n     five minutes applies\n     " + strings.Repeat("x", 31) + "\n     xxxx\n"
	if got := p.String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestQuantitiesAreShort(t *testing.T) {
	now := time.Now()
	for _, tc := range [][2]string{
		{display.Number(0), "0"}, {display.Number(10), "10"}, {display.Number(99.99), "100"}, {display.Number(1234.5), "1234"},
		{display.Number(0.012345), "0.0123"}, {display.Money(3), "3.00"}, {display.Money(0.0042), "0.0042"},
		{display.Seconds(0.00421), "4.21ms"}, {display.Seconds(1.54), "1.5s"}, {display.Seconds(200), "3m20s"}, {display.Seconds(7200), "2h"},
		{display.Relative(now.Add(51*time.Hour), now), "in 2d3h"}, {display.Relative(now.Add(-time.Minute), now), "1m ago"},
		{display.Sparkline([]float64{0, 0, 0, 0.1, 4, 1, 8, 2}, 4), "▁▂▅█"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %s, want %s", tc[0], tc[1])
		}
	}
}

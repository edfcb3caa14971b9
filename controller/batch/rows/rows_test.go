package rows_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/ebb-serving/terraform-provider-ebb/controller/batch/rows"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func jsonl(config ebb.InstanceConfig) rows.Format {
	return rows.Format{Input: ebb.BatchInput{Format: ebb.FormatJSONL}, Instance: config}
}

func csv(config ebb.InstanceConfig, options ebb.CSVOptions) rows.Format {
	return rows.Format{Input: ebb.BatchInput{Format: ebb.FormatCSV, CSV: options}, Instance: config}
}

var (
	plainJSONL = jsonl(ebb.InstanceConfig{})
	plainCSV   = csv(ebb.InstanceConfig{}, ebb.CSVOptions{})
)

// read surveys and reads files as a job does. It gives each row as "KEY=INSTANCE", or as "SOURCE PROBLEM".
func read(t *testing.T, format rows.Format, files ...string) (got []string, err error) {
	t.Helper()
	survey, counted := rows.Survey{Format: format}, 0
	for i, text := range files {
		n, err := survey.Add(ebb.URI(fmt.Sprint("f", i+1)), strings.NewReader(text))
		if counted += int(n); err != nil {
			return nil, err
		}
	}
	format.Columns = survey.Types()
	for i, text := range files {
		for row, err := range format.Read(ebb.URI(fmt.Sprint("f", i+1)), strings.NewReader(text), 0) {
			switch {
			case err != nil:
				t.Fatalf("the survey passed a file that fails with %v", err)
			case row.Problem != nil:
				got = append(got, fmt.Sprint(row.Source(), " ", row.Problem))
			default:
				got = append(got, strings.TrimPrefix(fmt.Sprintf("%s=%s", row.Key, row.Instance), "="))
			}
		}
	}
	if counted != len(got) {
		t.Errorf("the survey counted %d rows of %d", counted, len(got))
	}
	return got, nil
}

// expect compares rows with want, in which a problem is given by its start.
func expect(t *testing.T, format rows.Format, text string, want ...string) {
	t.Helper()
	got, err := read(t, format, text)
	for i := range min(len(got), len(want)) {
		if strings.HasPrefix(want[i], "f1:") && strings.HasPrefix(got[i], want[i]) {
			got[i] = want[i]
		}
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%.200q: %v -want +got:\n%.2000s", text, err, diff)
	}
}

func TestHowAFileWasSavedDoesNotChangeItsRows(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, save := range map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"byte-order mark":  func(s string) string { return "\uFEFF" + s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"blank lines":      func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n \t\r\n") },
		"no final newline": strings.TrimSpace,
		"padding":          strings.NewReplacer(",", ", ", "\n", " \n").Replace,
		"UTF-16": func(s string) string {
			wide, _ := utf16.String(s)
			return wide
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := []string{`{"name":"Zoë","n":9223372036854775807}`, `{"name":"b","n":1.50}`}
			expect(t, plainJSONL, save(strings.Join(want, "\n")+"\n"), want...)
			objects := csv(ebb.InstanceConfig{Type: ebb.InstanceObject}, ebb.CSVOptions{})
			expect(t, objects, save("name,n\n\"Zoë\",9223372036854775807\nb,1.50\n"), want...)
		})
	}
}

func TestInstanceConfigShapesRows(t *testing.T) {
	for want, config := range map[string]ebb.InstanceConfig{
		`{"id":12,"b":"x","a":2.0}`: {Type: ebb.InstanceObject},
		`12={"b":"x","a":2.0}`:      {Type: ebb.InstanceObject, KeyField: "id"},
		`{"id":12,"a":2.0}`:         {Type: ebb.InstanceObject, ExcludedFields: []string{"b"}},
		`12=[2.0,"x"]`:              {Type: ebb.InstanceArray, KeyField: "id", IncludedFields: []string{"a", "b"}},
	} {
		expect(t, jsonl(config), `{"id": 12, "b": "x", "a": 2.0}`, want)
		expect(t, csv(config, ebb.CSVOptions{}), "id,b,a\n12,x,2.0", want)
	}
	expect(t, jsonl(ebb.InstanceConfig{KeyField: "é"}), `{"a\"": {"é": "}"}, "\u00e9": 1e999, "b": null}`, `1e999={"a\"":{"é":"}"},"b":null}`)
	expect(t, jsonl(ebb.InstanceConfig{KeyField: "id"}), "[1]\n{}", "f1:1 the line is not a JSON object", `f1:2 the row has no field "id"`)
}

func TestFieldsThatAreNotSentStayWithTheRow(t *testing.T) {
	format := csv(ebb.InstanceConfig{ExcludedFields: []string{"label"}}, ebb.CSVOptions{})
	var got []string
	for row := range format.Read("f", strings.NewReader("text,label\nskipped,x\nhi,en\n"), 1) {
		got = append(got, string(row.Instance), string(row.Whole))
	}
	if diff := cmp.Diff([]string{`["hi"]`, `["hi","en"]`}, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachColumnHasOneType(t *testing.T) {
	expect(t, plainCSV, "ok,word\nTrue,true\nFALSE,a\n,b\nmaybe,c\n",
		`[true,"true"]`, `[false,"a"]`, `[null,"b"]`, `f1:5 column "ok" holds booleans, and "maybe"`)
	expect(t, plainCSV, "sparse,region\nNA,NA\nNA,NA\n7,EU\n", `f1:2 column "sparse" holds numbers`, `f1:3 column "sparse"`, `[7,"EU"]`)
	expect(t, plainCSV, "text,n,zip\nhello,1,\"12345\"\n42,,\"02134\"\nbye,n/a,\nx,3,\n",
		`["hello",1,"12345"]`, `["42",null,"02134"]`, `f1:4 column "n" holds numbers, and "n/a"`, `["x",3,""]`)
	expect(t, csv(ebb.InstanceConfig{}, ebb.CSVOptions{Delimiter: ";"}), "a;b\n1,5;x\n", `f1:2 column "a" holds numbers, and "1,5"`)
	expect(t, csv(ebb.InstanceConfig{}, ebb.CSVOptions{Delimiter: "\t"}), "a\tb\tc\n\t\tx\n", `["","","x"]`)
	expect(t, csv(ebb.InstanceConfig{}, ebb.CSVOptions{TextColumns: []string{"a"}, NumberColumns: []string{"b"}}), "a,b\n\"1\",\"2\"\n", `["1",2]`)
	expect(t, csv(ebb.InstanceConfig{KeyField: "id"}, ebb.CSVOptions{}), "id,a\n1,1\n2,2\n3b,3\n", `"1"=[1]`, `"2"=[2]`, `"3b"=[3]`)
}

func TestSpreadsheetPaddingIsNotData(t *testing.T) {
	expect(t, plainCSV, "a,b,\n1,\"two\r\n\r\nlines\",\n,,\n2,x\n3,y,,\n", `[1,"two\n\nlines"]`, `[2,"x"]`, `[3,"y"]`)
}

func TestABadRowCostsOnlyItself(t *testing.T) {
	expect(t, plainJSONL, "1\n{\"a\":1},\n\"caf\xe9\"\n2 3\n\uFEFF4",
		"1", "f1:2 the line is not one JSON value", "f1:3 the row is not UTF-8", "f1:4 the line is not one JSON value", "4")
	expect(t, plainCSV, "a,b\n1,5\" nail\n2\n3,x,y\n\uFEFFa,b\n4,caf\xe9\n5,ok\n",
		`f1:2 bare "`, "f1:3 the row has 1 cells", "f1:4 the row has 3 cells", "f1:5 the row repeats the header", "f1:6 the row is not UTF-8", `[5,"ok"]`)

	half := strings.Repeat("x", ebb.MaxRowBytes/2+1)
	expect(t, plainCSV, "a,b\n1,"+half+half+"\n2,\""+half+"\n"+half+"\n9,inside\n\"\n3,ok\n",
		"f1:2 the row is longer than the limit", "f1:3 the row is longer than the limit", `[3,"ok"]`)
}

func TestARowWithTooManyFieldsCostsOnlyItself(t *testing.T) {
	commas := strings.Repeat(",", ebb.MaxRowFields)
	expect(t, plainCSV, "a,b\n1,x"+commas+"\n2,\"\n"+commas+"\"\n3,ok\n", "f1:2 the row has more than the limit", `[2,"\n`+commas+`"]`, `[3,"ok"]`)
	expect(t, jsonl(ebb.InstanceConfig{Type: ebb.InstanceArray}), "{"+strings.Repeat(`"a":1,`, ebb.MaxRowFields)+`"b":2}`+"\n"+`{"a":3}`,
		"f1:1 the row has more than the limit", "[3]")
}

func TestAnAmbiguousFileIsRefusedWithTheReason(t *testing.T) {
	for says, files := range map[string][]string{
		`f1:1: the header "a;b" seems to be separated by ";"`:       {"a;b\n1;2\n"},
		`separated by "\t". Set input_config.csv.delimiter`:         {"\"a\"\t\"b\"\n1\t2\n"},
		"f1:1: the first row must name the columns":                 {"5.1,setosa\n4.9,setosa\n"},
		`names two columns "a"`:                                     {"a,a\n1,2\n"},
		`f1:2: column 1 holds "0" but has no name`:                  {",a\n0,1\n"},
		"no title above it":                                         {"Report,\na,b\n1,2\n"},
		`f1:2: every cell is in quotes, so "1" in column "b" may`:   {"\"a\",\"b\"\n\"x\",\"1\"\n"},
		"f1:2: a quote opens in this row and is not closed":         {"a,b\n1,\"x\n2,y\n"},
		"end in CR alone":                                           {"a,b\r1,2\r"},
		`f2:1: the columns are ["b" "a"], but in f1 they are ["a" `: {"a,b\n1,2\n", "b,a\n2,1\n"},
	} {
		if _, err := read(t, plainCSV, files...); ebb.CodeOf(err) != ebb.InvalidArgument || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v, want %q", files, err, says)
		}
	}
	if _, err := read(t, plainJSONL, "[\n  1,\n  2\n]\n"); !strings.Contains(fmt.Sprint(err), "f1:1: this is JSON spread over several lines") {
		t.Errorf("got %v", err)
	}
	_, err := read(t, csv(ebb.InstanceConfig{ExcludedFields: []string{"lable"}}, ebb.CSVOptions{}), "label,a\n1,2\n")
	if !strings.Contains(fmt.Sprint(err), `the column "lable", which is not in the header`) {
		t.Errorf("got %v", err)
	}
}

func TestAReadThatBreaksOffYieldsNoHalfRow(t *testing.T) {
	broken := errors.New("connection reset")
	for text, format := range map[string]rows.Format{"[\"one\"]\n12": plainJSONL, "a\none\ntw": plainCSV} {
		var got []string
		for row, err := range format.Read("f", io.MultiReader(strings.NewReader(text), iotest.ErrReader(broken)), 0) {
			got = append(got, fmt.Sprintf("%s %v", row.Instance, err))
		}
		if diff := cmp.Diff([]string{`["one"] <nil>`, " connection reset"}, got); diff != "" {
			t.Error(diff)
		}
	}
}

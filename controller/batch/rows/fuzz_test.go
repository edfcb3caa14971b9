package rows_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ebb-serving/terraform-provider-ebb/controller/batch/rows"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func FuzzEachRowIsJSONOrAProblemAndAResumeLosesNone(f *testing.F) {
	keyed := ebb.InstanceConfig{Type: ebb.InstanceObject, KeyField: "id"}
	formats := []rows.Format{
		plainJSONL, jsonl(keyed), jsonl(ebb.InstanceConfig{Type: ebb.InstanceArray, IncludedFields: []string{"a", "id"}}),
		plainCSV, csv(keyed, ebb.CSVOptions{}), csv(ebb.InstanceConfig{}, ebb.CSVOptions{Delimiter: "\t"}),
	}
	for _, text := range []string{
		"", "{\"id\": 1, \"a\": [1e400]}\n\n[1]\n{\"id\": 1, \"id\": 2}\n{", "[\n1]", "\"\xff\"\n", "id,a\n1,\" x\ny\"\n,\n2,1e5\n3\n4,5,6", "id,a\n1,\"b\n2,c\n",
		"id\ta\n\t-\n007\ttrue\n", "a,a\n1,2", "id,a\n1, \"2\" \n2,\\\x00", "\xff\xfea\x00\n\x001\x00",
	} {
		for i := range formats {
			f.Add(text, uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		format := formats[int(choice)%len(formats)]
		got, err := read(t, format, text)
		if err != nil {
			if ebb.CodeOf(err) != ebb.InvalidArgument {
				t.Error(err)
			}
			return
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\uFEFF") {
			if other, err := read(t, format, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")); err != nil || !slices.Equal(other, got) {
				t.Errorf("got %q; but from Windows, %q, %v", got, other, err)
			}
		}

		survey := rows.Survey{Format: format}
		_, _ = survey.Add("f", strings.NewReader(text)) // it has just passed
		format.Columns = survey.Types()
		after := func(skip int) (all []rows.Row) {
			for row := range format.Read("f", strings.NewReader(text), int64(skip)) {
				all = append(all, row)
			}
			return all
		}
		all := after(0)
		for i, row := range all {
			if row.Problem == nil && (!json.Valid(row.Instance) || !json.Valid(row.Whole) || row.Key != nil && !json.Valid(row.Key)) {
				t.Errorf("line %d gives %s=%s of %s", row.Line, row.Key, row.Instance, row.Whole)
			}
			if i > 0 && row.Line <= all[i-1].Line {
				t.Errorf("line %d follows line %d", row.Line, all[i-1].Line)
			}
		}
		if half := (len(all) - 1) / 2; len(all) > 0 && !reflect.DeepEqual(after(half), all[half:]) {
			t.Errorf("after %d rows come %v, want %v", half, after(half), all[half:])
		}
	})
}

package simulate_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const plain = "t_seconds,service_seconds\n0,0.55\n1.5,3.25\n"

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text)) // a buffer takes anything
	w.Close()
	return packed.String()
}

func read(text string) (simulate.Trace, error) {
	return simulate.ReadCSV(strings.NewReader(text), simulate.DefaultTiming)
}

func TestEveryFormOfATraceGivesTheSameRequests(t *testing.T) {
	want := []simulate.Request{{Time: 0, Service: 0.55}, {Time: 1.5, Service: 3.25}}
	for name, text := range map[string]string{
		"plain":          plain,
		"gzipped":        gzipped(plain),
		"from Windows":   "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"in UTF-16":      rigtest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain))(t),
		"no header":      "0,0.55\n1.5,3.25",
		"out of order":   "service, \"Arrival Time (s)\"\n3.25, 1.5\n\n,\n0.55, 0\n",
		"joined":         "time,service\n0,0.55\ntime,service\n1.5,3.25\n",
		"a spreadsheet":  "Last week's load;;\n\nid;time;duration\na;0;0,55\nb;1,5;3,25\n",
		"tabs":           "note\ttime\tlatency_ms\n\t0\t550\n\t1.5\t3250\n",
		"Unix time":      "timestamp,service\n1700000000,0.55\n1700000001.5,3.25\n",
		"milliseconds":   "timestamp_ms,input_length,output_length\n1700000000000,1E+03,10.0\n1700000001500,1000,100\n",
		"Azure's, 2023":  "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 18:17:03.9799600,1000,10\r\n2023-11-16 18:17:05.4799600,1000,100",
		"Azure's, 2024":  "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-05-10 00:00:00+00:00,1000,10\n2024-05-10 00:00:01.500000+00:00,1000,100\n",
		"two time zones": "time,service\n2024-05-10T02:00:01.5+02:00,3.25\n2024-05-10T00:00:00Z,0.55\n",
	} {
		trace, err := read(text)
		if diff := cmp.Diff(want, trace.Requests, cmpopts.EquateApprox(0, 1e-9)); err != nil || diff != "" {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}

	trace := rigtest.Must(simulate.ReadCSV(strings.NewReader("time\n2024-05-10 08:00:00\n"), simulate.Timing{Fixed: 2 * time.Second}))(t)
	if trace.Requests[0].Service != 2 || !trace.Start.Equal(time.Date(2024, 5, 10, 8, 0, 0, 0, time.UTC)) {
		t.Errorf("with times alone: %+v", trace)
	}
}

func TestSecondsThatLookLikeASpreadsheetsDaysAreReadOnceTheirUnitIsNamed(t *testing.T) {
	if got := rigtest.Must(read("t_seconds,service\n45425,1\n45427,1\n"))(t).LastArrival(); got != 2 {
		t.Errorf("the last request arrives at %v", got)
	}
}

func TestALongTraceIsReadWholeAndInOrder(t *testing.T) {
	const n = 140_000
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%d,1\n", i)
	}
	requests := rigtest.Must(read(text.String()))(t).Requests
	for i, r := range requests {
		if r.Time != float64(i) {
			t.Fatalf("request %d arrives at %v", i, r.Time)
		}
	}
	if len(requests) != n || cap(requests) > n+n/100 {
		t.Errorf("%d requests take the room of %d", len(requests), cap(requests))
	}
}

func TestABadTraceIsRefusedWithItsLine(t *testing.T) {
	for want, text := range map[string]string{
		"it is empty":                        "\n",
		"end in CR alone":                    strings.ReplaceAll(plain, "\n", "\r"),
		"it has no requests":                 "time,service\n",
		`starts with "when,how long"`:        "when,how long\n1,2\n",
		"line 1: the header needs service":   "time,input_tokens\n1,2\n",
		`line 4: service_seconds is "slow"`:  plain + "2,slow\n",
		`line 5: service_seconds is ""`:      plain + "\n2\n",
		`line 4: service_seconds is "-1"`:    plain + "2,-1\n",
		`line 4: t_seconds is "NaN"`:         plain + "NaN,1\n",
		`line 4: t_seconds is "Inf"`:         plain + "Inf,1\n",
		"line 4: it has 3 fields":            plain + "2,1,5\n",
		"line 4: the request takes 1e+06":    plain + "2,1e6\n",
		"line 4: extraneous or missing":      plain + "\"2,1\n3,1\n",
		"after line 3 is longer than 1 MiB":  plain + "\"" + strings.Repeat("2,1\n", 300_000),
		"unexpected EOF":                     gzipped(plain)[:40],
		"name the column timestamp_ms":       "timestamp,service\n1700000000000,1\n",
		"how a spreadsheet counts days":      "timestamp,service\n45425.41667,1\n45426.43,1\n",
		"it spans 1157 days":                 plain + "1e8,1\n",
		`line 3: time is "05/10/2024 10:00"`: "time,service\n2024-05-10 00:00:00,1\n05/10/2024 10:00,1\n",
		`line 2: input_tokens is "1.000"`:    "time;input_tokens;output_tokens\n0;1.000;5\n",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyATraceWithSilentNightsLastsWholeDays(t *testing.T) {
	for text, want := range map[string]float64{
		"0,1\n50000,1":  50001,
		"0,1\n100000,1": 48 * hour,
		"0,1\n20000,1\n40000,1\n60000,1\n80000,1\n100000,1": 100001,
	} {
		if got := rigtest.Must(read(text))(t).Seconds; got != want {
			t.Errorf("%q lasts %v s, want %v", text, got, want)
		}
	}
}

package simulate_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
)

func FuzzTraceIsInOrderWithinLimitsAndTheSameHoweverSaved(f *testing.F) {
	for _, text := range []string{
		"", plain, gzipped(plain)[:30], "0,1\n1e10,1", "3,1\n2,NaN", "t;service\n1,5;0x1p3\n", "title\n\ntime\tlatency_ms\n9e9\t1\n", "t,service\n\"1\n\",\"2",
		"time,input_tokens,output_tokens\n2024-05-10 00:00:01,1,1\n2024-05-10T00:00:00Z,1e3,0\n", "time,service\n9999-01-01 00:00:00,1\n0002-01-01 00:00:00,1\n",
		"time,service\n9900000000,1\n",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := read(text)
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\uFEFF") {
			other, otherErr := read(gzipped("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")))
			if (err == nil) != (otherErr == nil) || !slices.Equal(other.Requests, trace.Requests) {
				t.Errorf("got %v, %v; but zipped on Windows, %v, %v", trace, err, other, otherErr)
			}
		}
		if err != nil {
			return
		}
		if len(trace.Requests) == 0 || trace.Seconds > simulate.MaxSpan.Seconds() ||
			!slices.IsSortedFunc(trace.Requests, func(a, b simulate.Request) int { return cmp.Compare(a.Time, b.Time) }) {
			t.Errorf("got %v", trace)
		}
		for _, r := range trace.Requests {
			if within := r.Time >= 0 && r.Time < trace.Seconds && r.Service >= 0 && r.Service <= simulate.MaxService.Seconds(); !within {
				t.Errorf("a trace of %v seconds has %+v", trace.Seconds, r)
			}
		}
	})
}

package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestPredictChecksTheEnvelopeAndChangesNoByte(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", answers))
		long := strings.Repeat("1,", 1<<16) + "1"
		for _, body := range []string{
			"", "null", "[1]", "{}", `{"instances": 1}`, `{"instances": null}`, `{"instances": {"0": 1}}`, `{"instances": [1}`,
			`{"instances": []} {}`, `{"a": {"instances": []}}`, `{"instances": [` + long, `{"other": [` + long + `]}`,
			`{"instances": [` + long + `, oops]}`, `{"a":` + strings.Repeat("[", 1<<20) + `}`,
		} {
			w.post(url+":predict", body).want(t, http.StatusBadRequest, "INVALID_ARGUMENT", ":rawPredict")
		}
		equal(t, "requests that reached the model", len(w.visits()), 0)

		for _, body := range []string{
			`{"instances":[9007199254740993, -9223372036854775808, 1.10, 1e400, "\u00e9"]}`, "\n{ \"instances\" :\t[] }\n",
			`{"parameters": {}, "instances": [1]}`, `{"parameters": [` + long + `], "instances": [1]}`,
		} {
			w.post(url+":predict", body).want(t, http.StatusOK)
			seen := w.lastVisit()
			equal(t, "the body", seen.body, body)
			equal(t, "Content-Type", seen.header.Get("Content-Type"), "application/json")
			equal(t, "Accept-Encoding", seen.header.Get("Accept-Encoding"), "")
		}
	})
}

func TestPredictAddsVertexsFieldsAndChangesNoNumber(t *testing.T) {
	const added = `"deployedModelId":"1","model":"projects/ml/locations/local/models/m","modelVersionId":"7","modelDisplayName":"the \"m\""}`
	full := `{"predictions":"` + strings.Repeat("x", 4096-18) + `"`
	run(t, func(t *testing.T, w *world) {
		for i, c := range []struct{ sent, want string }{
			{`{"predictions": [18446744073709551615, 1.10]}` + "\n", `{"predictions": [18446744073709551615, 1.10],` + added},
			{` { } `, `{` + added},
			{full + "}", full + "," + added},
			{`{"predictions": [{"model": 1}] }`, `{"predictions": [{"model": 1}],` + added},
			{`{"model": "own", "predictions": [ 9007199254740993 ], "deployedModelId": 5}`, `{"predictions":[ 9007199254740993 ],` + added},
			{`{"model": "own"}`, `{` + added},
			{`{"model": 1} {"a": 2}`, `{"model": 1} {"a": 2,` + added},
			{`[1, 2]`, `[1, 2]`},
			{``, ``},
		} {
			w.serve(w.replica(fmt.Sprint("a", i), says(c.sent)))
			equal(t, ":predict", w.post(url+":predict", `{"instances": []}`).want(t, http.StatusOK).Body, c.want)
			equal(t, ":rawPredict", w.ask().want(t, http.StatusOK).Body, c.sent)
		}

		w.serve(w.replica("refuses", func(rw http.ResponseWriter, _ *http.Request) { http.Error(rw, `{"error": 1}`, http.StatusBadRequest) }))
		equal(t, "the model's error", w.post(url+":predict", `{"instances": []}`).want(t, http.StatusBadRequest).Body, `{"error": 1}`+"\n")
	})
}

package logging_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/logging"
)

type line struct {
	Msg, Path string
	Status    int
	RequestID string `json:"request_id"`
	TraceID   string `json:"trace_id"`
}

// serve returns the ID that a request's reply has, and what was logged.
func serve(t *testing.T, method string, status int, header http.Header) (id string, lines []line) {
	t.Helper()
	var out strings.Builder
	log := logging.New(&out, logging.JSON, slog.LevelInfo)
	r, w := httptest.NewRequest(method, "/pools?token=hidden", nil), httptest.NewRecorder()
	r.Header = header
	logging.Requests(log, func(r *http.Request) bool { return r.Method != http.MethodGet }, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.WriteHeader(status); status != http.StatusOK {
			log.With("step", "write").ErrorContext(r.Context(), "the disk is full")
		}
	}))(w, r)
	for text := range strings.Lines(out.String()) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil || strings.Contains(text, "hidden") {
			t.Fatalf("%v: %s", err, text)
		}
		lines = append(lines, l)
	}
	return w.Header().Get(logging.RequestIDHeader), lines
}

func TestTheLinesOfARequestCarryItsIDs(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	id, lines := serve(t, http.MethodGet, 500, http.Header{"X-Request-Id": {"mine"}, "Traceparent": {"00-" + trace + "-00f067aa0ba902b7-01"}})
	if id != "mine" || len(lines) != 2 ||
		lines[0] != (line{Msg: "the disk is full", RequestID: id, TraceID: trace}) || lines[1] != (line{"request", "/pools", 500, id, trace}) {
		t.Errorf("the ID is %q, and the lines are %+v", id, lines)
	}
}

func TestAnIDThatIsMissingOrUnfitIsReplaced(t *testing.T) {
	seen := map[string]bool{"": true}
	for _, given := range []string{"", "two words", "é", strings.Repeat("x", 129)} {
		id, lines := serve(t, http.MethodPost, http.StatusOK, http.Header{"X-Request-Id": {given}, "Traceparent": {"00-" + strings.Repeat("g", 32) + "-0-0"}})
		if seen[id] || id == given || len(lines) != 1 || lines[0].RequestID != id || lines[0].TraceID != "" {
			t.Errorf("for %q the ID is %q, and the lines are %+v", given, id, lines)
		}
		seen[id] = true
	}
}

func TestAReadThatWorksIsNotLoggedAtInfo(t *testing.T) {
	if id, lines := serve(t, http.MethodGet, http.StatusOK, http.Header{}); id == "" || lines != nil {
		t.Errorf("the ID is %q, and the lines are %+v", id, lines)
	}
}

func TestAReadThatIsRefusedIsLogged(t *testing.T) {
	if _, lines := serve(t, http.MethodGet, http.StatusForbidden, http.Header{}); len(lines) != 2 || lines[1].Msg != "request" {
		t.Errorf("the lines are %+v", lines)
	}
}

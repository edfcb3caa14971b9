// Package logging sets up structured logs, and ties each line to the request that caused it.
package logging

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// RequestIDHeader carries a request's ID, both ways.
const RequestIDHeader = "X-Request-Id"

const maxRequestID = 128

// Format is how lines are written.
type Format string

// The formats.
const (
	Text Format = "text"
	JSON Format = "json"
)

// MarshalText implements encoding.TextMarshaler.
func (f Format) MarshalText() ([]byte, error) { return []byte(f), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Format) UnmarshalText(text []byte) error {
	if *f = Format(text); *f != Text && *f != JSON {
		return errors.New("must be text or json")
	}
	return nil
}

// New returns a logger. What is logged with the context of a request that Requests has seen carries that request's IDs.
func New(out io.Writer, format Format, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == JSON {
		return slog.New(tagging{slog.NewJSONHandler(out, options)})
	}
	return slog.New(tagging{slog.NewTextHandler(out, options)})
}

type tagsKey struct{}

type tagging struct{ slog.Handler }

func (t tagging) Handle(ctx context.Context, record slog.Record) error {
	if tags, ok := ctx.Value(tagsKey{}).([]slog.Attr); ok {
		record = record.Clone()
		record.AddAttrs(tags...)
	}
	return t.Handler.Handle(ctx, record)
}

func (t tagging) WithAttrs(attrs []slog.Attr) slog.Handler {
	return tagging{t.Handler.WithAttrs(attrs)}
}
func (t tagging) WithGroup(name string) slog.Handler { return tagging{t.Handler.WithGroup(name)} }

// Requests gives each request an ID, unless it brings one, and logs it when it has been answered: at the level info if
// matters says so, access was refused or the fault is not the caller's, and otherwise at debug. The query is never logged.
func Requests(log *slog.Logger, matters func(*http.Request) bool, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(RequestIDHeader)
		if id == "" || len(id) > maxRequestID || !ebb.IsPrintable(id) {
			id = strings.ToLower(rand.Text())
		}
		tags := []slog.Attr{slog.String("request_id", id)}
		if trace := traceID(r.Header.Get("Traceparent")); trace != "" {
			tags = append(tags, slog.String("trace_id", trace))
		}
		r = r.WithContext(context.WithValue(r.Context(), tagsKey{}, tags))
		r.Header.Set(RequestIDHeader, id) // for the leader, should this be a standby
		w.Header().Set(RequestIDHeader, id)

		reply := httpsnoop.CaptureMetrics(next, w, r)
		level := slog.LevelDebug
		refused := reply.Code == http.StatusUnauthorized || reply.Code == http.StatusForbidden
		if refused || reply.Code >= http.StatusInternalServerError || matters(r) {
			level = slog.LevelInfo
		}
		const longestPath = 300
		log.Log(r.Context(), level, "request", "method", r.Method, "path", r.URL.Path[:min(len(r.URL.Path), longestPath)],
			"status", reply.Code, "seconds", reply.Duration.Round(time.Microsecond).Seconds())
	}
}

// traceID returns the trace that a W3C traceparent header names, or "".
func traceID(traceparent string) string {
	const length = 32
	parts := strings.SplitN(traceparent, "-", 4)
	if len(parts) < 4 || len(parts[1]) != length || strings.Trim(parts[1], "0123456789abcdef") != "" {
		return ""
	}
	return parts[1]
}

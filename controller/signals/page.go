package signals

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"syscall"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	maxPageMiB   = 8    // far above the histograms of a server with many engines
	maxWantedMiB = 1    // of the lines that are parsed, which takes up to 50 times their size
	maxValue     = 1e15 // so that no sum of values overflows
)

// page is a Prometheus metrics page, by metric name.
type page map[string]*dto.MetricFamily

// newTransport keeps no connection, which would tie up a single-threaded server. It uses no proxy.
func newTransport() *http.Transport {
	return &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
}

// fetch reads the named metrics from a page. Its errors call the page by its title.
func fetch(ctx context.Context, transport http.RoundTripper, title, url string, names []string) (page, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, fmt.Errorf("%s has no valid address", title)
	}
	req.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	resp, err := (&http.Client{Transport: transport, CheckRedirect: onlyToTrailingSlash}).Do(req)
	if err != nil {
		return nil, fmt.Errorf("%s %s", title, unreachable(ctx, err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers with status %d", title, resp.StatusCode)
	}
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxPageMiB<<20+1))
	if err != nil {
		return nil, fmt.Errorf("%s %s", title, unreachable(ctx, err))
	}
	if len(text) > maxPageMiB<<20 {
		return nil, fmt.Errorf("%s is larger than %d MiB", title, maxPageMiB)
	}
	wanted := linesAbout(text, names)
	if wanted.Len() > maxWantedMiB<<20 {
		return nil, fmt.Errorf("%s has more than %d MiB of series for the metrics that are read", title, maxWantedMiB)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(wanted)
	if err != nil {
		return nil, fmt.Errorf("%s is not in Prometheus's text format", title)
	}
	return families, nil
}

// onlyToTrailingSlash follows the redirect that FastAPI gives for a mounted /metrics. Any other would let a model
// send the controller to an address of its choice.
func onlyToTrailingSlash(req *http.Request, via []*http.Request) error {
	if from := via[0].URL; len(via) > 1 || req.URL.Host != from.Host || req.URL.Path != from.Path+"/" {
		return http.ErrUseLastResponse
	}
	return nil
}

// unreachable describes a network error without the ports that make each one read differently.
func unreachable(ctx context.Context, err error) string {
	_, unnamed := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case ctx.Err() != nil:
		return "did not answer in time"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refuses connections"
	case unnamed:
		return "has a host name that cannot be resolved"
	case untrusted:
		return "has a certificate that is not trusted"
	}
	return "gave no complete answer"
}

// linesAbout keeps the samples and the first TYPE line of the named metrics. The parser is strict, and a fault in a
// metric that nobody asked for, or a TYPE line repeated by each worker, must not cost the whole page.
func linesAbout(text []byte, names []string) *bytes.Buffer {
	var kept bytes.Buffer
	typed := map[string]bool{}
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		rest, isType := bytes.CutPrefix(line, []byte("# TYPE "))
		end := bytes.IndexAny(rest, "{ \t")
		if end < 0 {
			continue
		}
		name := string(rest[:end])
		if slices.Contains(names, name) && (!isType || !typed[name]) {
			typed[name] = true
			kept.Write(line)
			kept.WriteByte('\n')
		}
	}
	return &kept
}

// series is one line of a gauge.
type series struct {
	labels ebb.Labels
	value  float64
}

// find returns the series of a gauge that have the labels. As in PromQL, an empty label matches an absent one.
func (p page) find(name string, labels ebb.Labels) (found []series, err error) {
	for _, m := range p[name].GetMetric() {
		s := series{labels: ebb.Labels{}}
		for _, pair := range m.GetLabel() {
			s.labels[pair.GetName()] = pair.GetValue()
		}
		if !s.has(labels) {
			continue
		}
		switch p[name].GetType() {
		case dto.MetricType_GAUGE:
			s.value = m.GetGauge().GetValue()
		case dto.MetricType_UNTYPED:
			s.value = m.GetUntyped().GetValue()
		default:
			return nil, fmt.Errorf("%s is not a gauge, so it does not fall when the load does", name)
		}
		if math.IsNaN(s.value) || math.Abs(s.value) > maxValue {
			return nil, fmt.Errorf("%s is NaN, infinite or too large to be a measurement", name)
		}
		found = append(found, s)
	}
	return found, nil
}

func (s series) has(labels ebb.Labels) bool {
	for name, value := range labels {
		if s.labels[name] != value {
			return false
		}
	}
	return true
}

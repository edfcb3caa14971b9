package signals

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/auth"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/monitoring/v3"
	"google.golang.org/api/option"
)

// URLVariable replaces the address of Google's Monitoring API. An http:// one is sent no credentials.
const URLVariable = "EBB_MONITORING_URL"

// monitor is Google's Monitoring API. Until it is first used, it looks for no credentials and calls nobody.
type monitor struct {
	mu      sync.Mutex
	service *monitoring.Service
}

// connect tries again after a failure, so that credentials can be put in place without a restart.
func (m *monitor) connect(ctx context.Context) (*monitoring.Service, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.service != nil {
		return m.service, nil
	}
	options := []option.ClientOption{option.WithScopes(monitoring.MonitoringReadScope)}
	if address := os.Getenv(URLVariable); address != "" {
		u, err := url.Parse(address)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, fmt.Errorf("%s is not an address such as https://monitoring.googleapis.com/", URLVariable)
		}
		options = append(options, option.WithEndpoint(u.JoinPath("/").String()))
		if u.Scheme == "http" {
			options = append(options, option.WithHTTPClient(&http.Client{Transport: newTransport()}))
		}
	}
	service, err := monitoring.NewService(context.WithoutCancel(ctx), options...) // it renews tokens under this context
	if err != nil {
		return nil, errors.New("the controller has no usable Google credentials. " +
			"Set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login")
	}
	m.service = service
	return service, nil
}

type point struct {
	time  time.Time
	value int64
}

// points returns a subscription's figures for a metric since a time, newest first.
func (m *monitor) points(ctx context.Context, metric string, sub subscription, since time.Time) (points []point, err error) {
	service, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Without the project in the filter, a metrics scope would add its other projects' subscriptions of that name.
	filter := fmt.Sprintf("project=%q AND metric.type=%q AND resource.labels.subscription_id=%q", sub.project, metric, sub.id)
	incomplete := false
	err = service.Projects.TimeSeries.List("projects/"+sub.project).Filter(filter).
		IntervalStartTime(since.UTC().Format(time.RFC3339Nano)).IntervalEndTime(time.Now().UTC().Format(time.RFC3339Nano)).
		Pages(ctx, func(page *monitoring.ListTimeSeriesResponse) error {
			incomplete = incomplete || len(page.ExecutionErrors) > 0 || len(page.Unreachable) > 0
			for _, series := range page.TimeSeries {
				for _, p := range series.Points {
					if p.Interval == nil || p.Value == nil || p.Value.Int64Value == nil {
						continue
					}
					if end, err := time.Parse(time.RFC3339, p.Interval.EndTime); err == nil && end.After(since) {
						points = append(points, point{end, *p.Value.Int64Value})
					}
				}
			}
			return nil
		})
	if err != nil {
		return nil, describeRefusal(ctx, err, sub)
	}
	// Part of an answer can show that there is work, but not that there is none.
	if incomplete && !slices.ContainsFunc(points, func(p point) bool { return p.value > 0 }) {
		return nil, errors.New("the Monitoring API gives an incomplete answer")
	}
	slices.SortFunc(points, func(a, b point) int { return b.time.Compare(a.time) })
	return points, nil
}

// describeRefusal leaves out Google's own words, which can hold a request's ID.
func describeRefusal(ctx context.Context, err error, sub subscription) error {
	refusal, answered := errors.AsType[*googleapi.Error](err)
	_, noToken := errors.AsType[*auth.Error](err)
	_, noOAuthToken := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case noToken || noOAuthToken || (answered && refusal.Code == http.StatusUnauthorized):
		return errors.New("the controller's Google credentials were rejected")
	case !answered:
		return fmt.Errorf("the Monitoring API %s", unreachable(ctx, err))
	case refusal.Code == http.StatusForbidden:
		return fmt.Errorf("the Monitoring API denies access to project %q. Enable it, and grant the controller roles/monitoring.viewer", sub.project)
	}
	return fmt.Errorf("the Monitoring API answers with status %d", refusal.Code)
}

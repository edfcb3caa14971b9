package batch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/semaphore"

	"github.com/ebb-serving/terraform-provider-ebb/controller/batch/rows"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// requestsPerReplica keeps a replica busy while its last reply is on the way.
	requestsPerReplica = 2
	// rowAttempts is how often a single row is sent while it gets no answer. The later half are sent with nothing
	// else in flight, so that a row which crashes the server takes no other down with it.
	rowAttempts = 4
	// silentRows given up on, with no answer in between, show that the fault is the server's and not the rows'.
	silentRows = 5
	readyPoll  = 250 * time.Millisecond
)

// result is a row and what became of it.
type result struct {
	rows.Row
	prediction string // JSON
	failure    *ebb.Error
}

// model sends rows to a job's replicas. It is safe for concurrent use.
type model struct {
	service    *service.Service
	gateway    http.HandlerFunc
	deployment ebb.Name
	parameters json.RawMessage
	patience   time.Duration // for a replica to be ready

	slots    *semaphore.Weighted
	allSlots int64
	silent   atomic.Int64
}

func (j *job) newModel() *model {
	slots := int64(requestsPerReplica * j.spec.Replicas())
	return &model{
		service: j.Service, gateway: j.Predict, deployment: j.run.Deployment, parameters: j.spec.ModelParameters,
		patience: j.spec.StartTimeout.Or(ebb.DefaultDeadline), slots: semaphore.NewWeighted(slots), allSlots: slots,
	}
}

// predict gives each row a prediction or a failure. An error means that the job cannot go on.
func (m *model) predict(ctx context.Context, batch []result) error {
	sendable := make([]*result, 0, len(batch))
	for i := range batch {
		if r := &batch[i]; r.Problem != nil {
			r.failure = ebb.Errorf(ebb.InvalidArgument, "%v", r.Problem)
		} else {
			sendable = append(sendable, r)
		}
	}
	if len(sendable) == 0 {
		return nil
	}
	return m.narrow(ctx, sendable)
}

// narrow sends the rows, and then each half of them if that fails, so that only the rows at fault get errors.
func (m *model) narrow(ctx context.Context, batch []*result) error {
	for attempt := 1; ; attempt++ {
		failure, err := m.try(ctx, batch, attempt)
		switch {
		case err != nil || failure == nil:
			return err
		case len(batch) > 1:
			if err := m.narrow(ctx, batch[:len(batch)/2]); err != nil {
				return err
			}
			return m.narrow(ctx, batch[len(batch)/2:])
		case unanswered(failure) && attempt < rowAttempts, failure.Code == ebb.Internal && attempt == 1:
			continue
		case unanswered(failure) && m.silent.Add(1) >= silentRows:
			return ebb.Errorf(ebb.Unavailable, "the model answered none of %d rows, each sent %d times. The last: %v", silentRows, rowAttempts, failure)
		}
		batch[0].failure = failure
		return nil
	}
}

// unanswered reports whether the server was dead, busy or stuck, and so passed no verdict on the rows.
func unanswered(failure *ebb.Error) bool {
	return failure != nil && (failure.Code == ebb.Unavailable || failure.Code == ebb.DeadlineExceeded)
}

func (m *model) try(ctx context.Context, batch []*result, attempt int) (*ebb.Error, error) {
	slots := int64(1)
	if attempt > rowAttempts/2 {
		slots = m.allSlots
	}
	if err := m.slots.Acquire(ctx, slots); err != nil {
		return nil, err
	}
	defer m.slots.Release(slots)

	reply, err := m.send(ctx, batch)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	failure := reply.assign(batch)
	if !unanswered(failure) {
		m.silent.Store(0)
		return failure, nil
	}
	// The slots are held meanwhile, so that other rows do not spend their attempts on the same outage.
	wakeup.Sleep(ctx, time.Second<<(attempt-1))
	return failure, m.awaitReplica(ctx)
}

func (m *model) send(ctx context.Context, batch []*result) (*reply, error) {
	body := bytes.NewBufferString(`{"instances":[`)
	for i, row := range batch {
		if i > 0 {
			body.WriteByte(',')
		}
		body.Write(row.Instance)
	}
	body.WriteByte(']')
	if len(m.parameters) > 0 {
		body.WriteString(`,"parameters":`)
		body.Write(m.parameters)
	}
	body.WriteByte('}')

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "/v1/"+string(m.deployment.Parent())+":predict", body)
	if err != nil {
		return nil, err
	}
	r := &reply{header: http.Header{}, status: http.StatusOK}
	m.gateway(r, req)
	return r, nil
}

// awaitReplica returns once a replica is ready.
func (m *model) awaitReplica(ctx context.Context) error {
	for deadline := time.Now().Add(m.patience); ; wakeup.Sleep(ctx, readyPoll) {
		d, err := m.service.GetDeployment(ctx, m.deployment)
		if err != nil || d.Status.AvailableReplicaCount > 0 {
			return err
		}
		if time.Now().After(deadline) {
			return ebb.Errorf(ebb.Unavailable, "the job had no ready replica for its start_timeout of %s: %s", ebb.Duration(m.patience), d.Status.Message)
		}
	}
}

// reply is the http.ResponseWriter of one request. The gateway bounds its size, and passes on only a whole one.
type reply struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (r *reply) Header() http.Header         { return r.header }
func (r *reply) WriteHeader(status int)      { r.status = status }
func (r *reply) Write(p []byte) (int, error) { return r.body.Write(p) }

// assign gives each row its prediction, or gives none of them one and says why.
func (r *reply) assign(batch []*result) *ebb.Error {
	if r.status != http.StatusOK {
		return ebb.Errorf(codeOf(r.status), "the request failed with HTTP %d: %s", r.status, r.excerpt())
	}
	// One pass checks the reply and puts it on a single line. The predictions are then only cut out of it.
	var compact bytes.Buffer
	err := json.Compact(&compact, r.body.Bytes())
	list := gjson.GetBytes(compact.Bytes(), "predictions")
	if err != nil || !list.IsArray() {
		return ebb.Errorf(ebb.Internal, `the model's reply is not JSON such as {"predictions": […]}: %s`, r.excerpt())
	}
	predictions := make([]string, 0, len(batch))
	for _, prediction := range list.ForEach {
		predictions = append(predictions, prediction.Raw)
	}
	if len(predictions) != len(batch) {
		return ebb.Errorf(ebb.Internal, "the model returned %d predictions for %d instances", len(predictions), len(batch))
	}
	for i, row := range batch {
		row.prediction = predictions[i]
	}
	return nil
}

func (r *reply) excerpt() string {
	return strings.TrimSpace(string(r.body.Bytes()[:min(r.body.Len(), 500)]))
}

func codeOf(status int) ebb.Code {
	switch {
	case status == http.StatusTooManyRequests, status == http.StatusBadGateway, status == http.StatusServiceUnavailable:
		return ebb.Unavailable
	case status == http.StatusRequestTimeout, status == http.StatusGatewayTimeout:
		return ebb.DeadlineExceeded
	case status/100 == 4:
		return ebb.InvalidArgument
	}
	return ebb.Internal
}

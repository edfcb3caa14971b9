package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// MaxStall is how long a request may go without sending any more of itself.
	MaxStall = 10 * time.Second
	// minUploadRate is the bytes a second that a body must average, after a first MaxStall for free.
	minUploadRate = 16 << 10
)

// ExpectBody gives a request that has a body MaxStall to send it.
func ExpectBody(w http.ResponseWriter, r *http.Request, now time.Time) {
	if r.ContentLength != 0 {
		setReadDeadline(w, now.Add(MaxStall))
	}
}

func setReadDeadline(w http.ResponseWriter, t time.Time) {
	_ = http.NewResponseController(w).SetReadDeadline(t) // a caller inside the process has no connection to stall
}

// readBody reads a body of up to limit bytes, for as long as it keeps coming.
func (c *call) readBody(limit int) error {
	if c.r.ContentLength > int64(limit) {
		return errTooLarge(limit)
	}
	if c.r.Body == nil || c.r.Body == http.NoBody {
		return nil
	}
	for need := max(int(c.r.ContentLength), 1); ; need = 1 {
		n, err := c.r.Body.Read(c.body.room(need))
		c.body.extend(n)
		size := len(c.body.bytes())
		switch {
		case size > limit:
			return errTooLarge(limit)
		case errors.Is(err, io.EOF):
			setReadDeadline(c.w, time.Time{})
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return refuse(http.StatusRequestTimeout, ebb.DeadlineExceeded,
				"the request's body came too slowly: %d bytes in %s. It must not pause for %s, or average under %d bytes a second.",
				size, time.Since(c.arrived).Round(time.Second), MaxStall, minUploadRate)
		case err != nil:
			return ebb.Errorf(ebb.InvalidArgument, "the request's body broke off after %d bytes: %v", size, err)
		}
		earned := min(time.Duration(size)*time.Second/minUploadRate, time.Since(c.arrived))
		setReadDeadline(c.w, c.arrived.Add(earned+MaxStall))
	}
}

// errTooLarge closes the connection, so that the refusal does not wait for the rest of the body.
func errTooLarge(limit int) error {
	return withHeader(refuse(http.StatusRequestEntityTooLarge, ebb.InvalidArgument,
		"the request's body is larger than the endpoint's limit of %d bytes. A dedicated endpoint can raise max_request_bytes.", limit),
		"Connection", "close")
}

// rateWindow counts an endpoint's requests minute by minute.
type rateWindow struct {
	mu    sync.Mutex
	end   time.Time
	count int
}

func (e *endpoint) admit(now time.Time) error {
	limit, w := e.Limits.RequestsPerMinute, e.rate
	if limit == 0 {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !now.Before(w.end) {
		w.end, w.count = now.Add(time.Minute), 0
	}
	if w.count++; w.count > limit {
		return retryLater(w.end.Sub(now), ebb.ResourceExhausted,
			"endpoint %q is shared, and takes %d requests a minute. A dedicated endpoint has no such limit.", e.Name.ID(), limit)
	}
	return nil
}

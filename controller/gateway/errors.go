package gateway

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/answer"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// NotReadyMessage is what Vertex AI answers while a model scales up from zero. Clients match on it.
const NotReadyMessage = "Model is not yet ready for inference. " +
	"Please wait while model completes scale-up from zero, then try your request again"

var (
	// errMoved sends a request that has not reached a replica back to the traffic split.
	errMoved      = errors.New("the deployment no longer takes this request")
	errCallerLeft = ebb.Errorf(ebb.Cancelled, "the caller has left")
)

// refuse makes an error for which HTTP has a more exact status than its code's.
func refuse(status int, code ebb.Code, format string, args ...any) error {
	err := ebb.Errorf(code, format, args...)
	err.HTTPStatus = status
	return err
}

// headed is an error whose reply has one more header.
type headed struct {
	error
	name, value string
}

func (e headed) Unwrap() error { return e.error }

func withHeader(err error, name, value string) error { return headed{err, name, value} }

// retryLater makes a refusal with an estimate of when to come back.
func retryLater(after time.Duration, code ebb.Code, format string, args ...any) error {
	return withHeader(ebb.Errorf(code, format, args...), "Retry-After", strconv.Itoa(max(int(math.Ceil(after.Seconds())), 1)))
}

func writeError(w http.ResponseWriter, err error) {
	if h, ok := errors.AsType[headed](err); ok {
		w.Header().Set(h.name, h.value)
	}
	answer.Error(w, err)
}

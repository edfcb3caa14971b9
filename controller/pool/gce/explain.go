package gce

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/auth"
	"golang.org/x/oauth2"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// operationError is the failure of an operation. Google's client reports none: the call to read it worked.
type operationError struct {
	code, message string
	quota         *compute.QuotaExceededInfo
}

func (e *operationError) Error() string { return e.code + ": " + e.message }

func failureOf(op *compute.Operation) error {
	if op.Error == nil || len(op.Error.Errors) == 0 {
		return nil
	}
	first := op.Error.Errors[0]
	failure := &operationError{code: first.Code, message: first.Message}
	for _, detail := range first.ErrorDetails {
		if detail.QuotaInfo != nil {
			failure.quota = detail.QuotaInfo
		}
	}
	return failure
}

func notFound(err error) bool {
	if failed, ok := errors.AsType[*operationError](err); ok {
		return failed.code == "RESOURCE_NOT_FOUND"
	}
	return statusOf(err) == http.StatusNotFound
}

// statusOf returns the HTTP status with which Google refused a call, or zero.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		return answer.Code
	}
	return 0
}

// saidBy returns Google's code and words for a failure of either kind.
func saidBy(err error) (code, message string) {
	if failed, ok := errors.AsType[*operationError](err); ok {
		return failed.code, failed.message
	}
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		if len(answer.Errors) > 0 {
			code = answer.Errors[0].Reason
		}
		return code, answer.Message
	}
	return "", ""
}

func stockOut(err error) bool {
	code, _ := saidBy(err)
	return strings.Contains(code, "RESOURCE_POOL_EXHAUSTED")
}

func overQuota(err error) bool {
	code, _ := saidBy(err)
	return code == "QUOTA_EXCEEDED" || code == "quotaExceeded"
}

func throttled(err error) bool {
	code, _ := saidBy(err)
	return statusOf(err) == http.StatusTooManyRequests || slices.Contains([]string{"rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED"}, code)
}

// busy reports whether the subnet or the image is being changed, which Google words as a bad request.
func busy(err error) bool {
	code, _ := saidBy(err)
	return code == "resourceNotReady"
}

// tokenStatus returns the HTTP status with which Google refused the controller an access token, or zero.
func tokenStatus(err error) int {
	if refusal, ok := errors.AsType[*auth.Error](err); ok && refusal.Response != nil {
		return refusal.Response.StatusCode
	}
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response != nil {
		return refusal.Response.StatusCode
	}
	return 0
}

func badCredentials(err error) bool {
	return mistake(tokenStatus(err)) || statusOf(err) == http.StatusUnauthorized
}

// mistake reports whether a status blames the request, or whoever made it.
func mistake(status int) bool {
	return slices.Contains([]int{
		http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusRequestEntityTooLarge,
		http.StatusPreconditionFailed, // an organisation's policy forbids it
	}, status)
}

// hadNoEffect reports whether a failed call is sure to have changed nothing.
func hadNoEffect(err error) bool {
	network, _ := errors.AsType[*net.OpError](err)
	status := statusOf(err)
	return (network != nil && network.Op == "dial") || errors.Is(err, errNoCredentials) || tokenStatus(err) != 0 ||
		(status/100 == 4 && status != http.StatusConflict && status != http.StatusRequestTimeout)
}

// worthRepeating reports whether the same call may work in a moment.
func worthRepeating(err error) bool {
	status := statusOf(err)
	return throttled(err) || busy(err) || (status/100 != 4 && !stockOut(err) && !badCredentials(err))
}

var joinToken = regexp.MustCompile(`ebbjoin\.[\w.-]+`)

// redact is for text that may quote a startup script.
func redact(text string) string { return joinToken.ReplaceAllString(text, "[join token]") }

// describe says in plain words why a call or an operation failed.
func describe(err error, at location) string {
	code, message := saidBy(err)
	message = fmt.Sprintf("%.400s", strings.TrimSuffix(strings.Join(strings.Fields(redact(message)), " "), "."))
	unanswered, _ := errors.AsType[*url.Error](err)
	switch status := statusOf(err); {
	case badCredentials(err):
		return "the controller's Google credentials were rejected"
	case tokenStatus(err) != 0:
		return fmt.Sprintf("Google gives the controller no access token, with status %d", tokenStatus(err))
	case overQuota(err):
		return describeQuota(err, message, at)
	case throttled(err):
		return fmt.Sprintf("Compute Engine is limiting the rate of calls in project %q", at.Project)
	case status == http.StatusForbidden:
		return fmt.Sprintf("Compute Engine denies the controller access in project %q: %s", at.Project, message)
	case status >= http.StatusInternalServerError:
		// Its words hold a request's ID, and would make each failure look like a new one.
		return fmt.Sprintf("the Compute Engine API answers with status %d", status)
	case status != 0:
		return "Compute Engine refuses the request: " + message
	case code != "":
		return fmt.Sprintf("Compute Engine failed in zone %s with %s: %s", at.Zone, code, message)
	case errors.Is(err, context.DeadlineExceeded):
		return "the Compute Engine API does not answer"
	case unanswered != nil:
		return fmt.Sprintf("the Compute Engine API cannot be reached: %v", unanswered.Err)
	}
	return err.Error()
}

func describeQuota(err error, message string, at location) string {
	failed, _ := errors.AsType[*operationError](err)
	if failed == nil || failed.quota == nil {
		return fmt.Sprintf("Google Cloud project %q is out of quota: %s", at.Project, message)
	}
	scope := "across all regions"
	if failed.quota.Dimensions["region"] != "" || failed.quota.Dimensions["zone"] != "" {
		scope = "in " + ebb.ZoneRegion(at.Zone)
	}
	return fmt.Sprintf("Google Cloud project %q has used up its quota of %v %s %s. Ask Google to raise it",
		at.Project, failed.quota.Limit, strings.TrimPrefix(failed.quota.MetricName, "compute.googleapis.com/"), scope)
}

// refusalOf says why a zone gave no VM, and whether waiting can help.
func refusalOf(err error, o order, at location) *pool.Refusal {
	if refusal, ok := errors.AsType[*pool.Refusal](err); ok {
		return refusal
	}
	if stockOut(err) {
		return &pool.Refusal{Reason: fmt.Sprintf("zone %s is out of stock for %s", at.Zone, o)}
	}
	return &pool.Refusal{Reason: describe(err, at), Never: hopeless(err)}
}

// hopeless reports whether the request will be refused until someone changes something.
func hopeless(err error) bool {
	if code, _ := saidBy(err); code == "SERVICE_ACCOUNT_ACCESS_DENIED" || code == "CONDITION_NOT_MET" || badCredentials(err) {
		return true
	}
	return mistake(statusOf(err)) && !overQuota(err) && !throttled(err) && !busy(err)
}

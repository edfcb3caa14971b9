package ebb

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Code says what kind of failure an Error is. The names are those of google.rpc.Code.
type Code string

// The codes that Ebb returns.
const (
	InvalidArgument    Code = "INVALID_ARGUMENT"
	FailedPrecondition Code = "FAILED_PRECONDITION"
	Unauthenticated    Code = "UNAUTHENTICATED"
	PermissionDenied   Code = "PERMISSION_DENIED"
	NotFound           Code = "NOT_FOUND"
	AlreadyExists      Code = "ALREADY_EXISTS"
	Aborted            Code = "ABORTED"
	Unimplemented      Code = "UNIMPLEMENTED"
	ResourceExhausted  Code = "RESOURCE_EXHAUSTED"
	Cancelled          Code = "CANCELLED"
	DeadlineExceeded   Code = "DEADLINE_EXCEEDED"
	Unavailable        Code = "UNAVAILABLE"
	Internal           Code = "INTERNAL"
)

// HTTPStatus maps the code as Google's APIs do.
func (c Code) HTTPStatus() int {
	switch c {
	case InvalidArgument, FailedPrecondition:
		return http.StatusBadRequest
	case Unauthenticated:
		return http.StatusUnauthorized
	case PermissionDenied:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case AlreadyExists, Aborted:
		return http.StatusConflict
	case ResourceExhausted:
		return http.StatusTooManyRequests
	case Cancelled:
		return 499
	case DeadlineExceeded:
		return http.StatusGatewayTimeout
	case Unimplemented:
		return http.StatusNotImplemented
	case Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// Error is a failure that a user can act on, in the shape that every door sends it.
type Error struct {
	HTTPStatus int        `json:"code"`
	Code       Code       `json:"status"`
	Message    string     `json:"message"`
	Violations Violations `json:"violations,omitempty"`
}

// ErrorReply is the body of every failed HTTP call.
type ErrorReply struct {
	Error *Error `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{HTTPStatus: code.HTTPStatus(), Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the Error in err's chain: Internal if there is none, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Internal
}

// Violation is one broken rule, tied to the field that broke it.
type Violation struct {
	Field   string `json:"field"` // such as "metrics[0].target"
	Message string `json:"message"`
	// Given names another field that the rule read. Terraform skips the rule while either is unknown.
	Given string `json:"-"`
}

// Violations collects broken rules, so that one pass reports them all, up to maxViolations.
type Violations []Violation

// maxViolations keeps the reply to a long list of bad items from being a hundred times the size of the request.
const maxViolations = 100

// Add records that field breaks a rule.
func (v *Violations) Add(field, format string, args ...any) {
	v.addGiven(field, "", format, args...)
}

func (v *Violations) addGiven(field, given, format string, args ...any) {
	if len(*v) < maxViolations {
		*v = append(*v, Violation{Field: field, Given: given, Message: fmt.Sprintf(format, args...)})
	}
}

// Check records err against field, unless it is nil.
func (v *Violations) Check(field string, err error) {
	if err != nil {
		v.Add(field, "%v", err)
	}
}

// Nest records the violations of a value that is held in field.
func (v *Violations) Nest(field string, inner Violations) {
	for _, x := range inner {
		x.Field = strings.TrimSuffix(field+"."+x.Field, ".")
		if x.Given != "" {
			x.Given = field + "." + x.Given
		}
		v.addGiven(x.Field, x.Given, "%s", x.Message)
	}
}

// Err returns an InvalidArgument error that lists the violations, or nil if there are none.
func (v Violations) Err() error {
	if len(v) == 0 {
		return nil
	}
	lines := make([]string, len(v))
	for i, x := range v {
		lines[i] = x.Field + ": " + x.Message
	}
	if len(v) >= maxViolations {
		lines = append(lines, "and there may be more")
	}
	err := Errorf(InvalidArgument, "%s", strings.Join(lines, "; "))
	err.Violations = v
	return err
}

// Invalid returns an InvalidArgument error about one field.
func Invalid(field, format string, args ...any) error {
	var v Violations
	v.Add(field, format, args...)
	return v.Err()
}

func indexed(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

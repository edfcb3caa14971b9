package storage

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"gocloud.dev/gcerrors"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
)

// Denied reports whether a bucket turned the credentials away. The drivers' own codes cover only some of the ways.
func Denied(err error) bool {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // a revoked key
		return refusal.Response.StatusCode == http.StatusBadRequest || refusal.Response.StatusCode == http.StatusUnauthorized
	}
	if refusal, ok := errors.AsType[*googleapi.Error](err); ok && refusal.Code == http.StatusUnauthorized {
		return true
	}
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.HTTPStatusCode() == http.StatusForbidden {
		return true
	}
	return gcerrors.Code(err) == gcerrors.PermissionDenied || slices.Contains([]string{"ExpiredToken", "InvalidToken"}, s3Code(err))
}

func s3Code(err error) string {
	var coded interface{ ErrorCode() string }
	if errors.As(err, &coded) {
		return coded.ErrorCode()
	}
	return ""
}

// Misplaced says what to do if S3 refused a call because the bucket is in another region, and is otherwise empty.
func Misplaced(err error) (advice string) {
	reply, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || (reply.HTTPStatusCode() != http.StatusMovedPermanently && !slices.Contains(wrongRegion, s3Code(err))) {
		return ""
	}
	return "the bucket is in another region. Set AWS_REGION to " + cmp.Or(reply.Response.Header.Get("X-Amz-Bucket-Region"), "that one")
}

var wrongRegion = []string{"AuthorizationHeaderMalformed", "IllegalLocationConstraintException"}

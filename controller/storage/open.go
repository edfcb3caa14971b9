package storage

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcp"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const readScope = "https://www.googleapis.com/auth/devstorage.read_only"

// OpenBucket opens a bucket such as "gs://models" for reading, for what Storage does not offer. With a key it uses
// none of the machine's own credentials. A key of the wrong form gives ebb.FailedPrecondition.
func OpenBucket(ctx context.Context, name ebb.URI, key ebb.Credential) (*blob.Bucket, error) {
	switch scheme, bucket, _ := strings.Cut(string(name), "://"); {
	case key.Secret == "":
		b, err := openBucket(ctx, name)
		return b.Bucket, err
	case ebb.Scheme(scheme) == ebb.SchemeS3:
		return openS3(ctx, bucket, key)
	default:
		return openGCS(ctx, bucket, key, http.DefaultTransport)
	}
}

// openGCS takes only a service account's key, and only Google's own token service. Other kinds of credential file
// name files, programs and addresses, which the secret's author must not get to choose on this machine.
func openGCS(ctx context.Context, bucket string, key ebb.Credential, transport http.RoundTripper) (*blob.Bucket, error) {
	account, err := google.JWTConfigFromJSON([]byte(key.Value.Text()), readScope)
	if err != nil || account.Email == "" || !strings.Contains(string(account.PrivateKey), "PRIVATE KEY") {
		return nil, ebb.Errorf(ebb.FailedPrecondition, "secret %s is not a service account's JSON key, which gs:// needs", key.Secret)
	}
	account.TokenURL = google.JWTTokenURL
	tokens := account.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport, Timeout: time.Minute}))
	client, err := gcp.NewHTTPClient(transport, tokens)
	if err != nil {
		return nil, err
	}
	return gcsblob.OpenBucket(ctx, client, bucket, nil)
}

// openS3 still takes the region and the endpoint from the machine's settings.
func openS3(ctx context.Context, bucket string, key ebb.Credential) (*blob.Bucket, error) {
	id, rest, ok := key.Value.Login()
	if !ok {
		return nil, ebb.Errorf(ebb.FailedPrecondition, "secret %s does not have the form ACCESS_KEY_ID:SECRET_ACCESS_KEY, which s3:// needs", key.Secret)
	}
	secret, session, _ := strings.Cut(rest, ":")
	settings, err := config.LoadDefaultConfig(ctx, config.WithCredentialsProvider(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret, SessionToken: session}, nil
	})))
	if err != nil {
		return nil, err
	}
	return s3blob.OpenBucket(ctx, s3.NewFromConfig(settings), bucket, nil)
}

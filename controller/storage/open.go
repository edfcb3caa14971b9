package storage

import (
	"context"
	"net/http"
	"os"
	"strconv"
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

const (
	readScope = "https://www.googleapis.com/auth/devstorage.read_only"
	// virtualHostsVariable puts the bucket in the host's name at another S3 server too, as a few of them demand.
	virtualHostsVariable = "EBB_S3_VIRTUAL_HOSTS"
)

// OpenBucket opens a bucket such as "gs://models", for what Storage does not offer. With a key it uses none of
// the machine's own credentials, and is for reading. Credentials that are missing or of the wrong form give ebb.FailedPrecondition.
func OpenBucket(ctx context.Context, name ebb.URI, key ebb.Credential) (*blob.Bucket, error) {
	switch scheme, bucket, _ := strings.Cut(string(name), "://"); {
	case ebb.Scheme(scheme) == ebb.SchemeS3:
		return openS3(ctx, bucket, key)
	case key.Secret == "":
		return openOwnGCS(ctx, bucket)
	default:
		return openGCS(ctx, bucket, key, http.DefaultTransport)
	}
}

// openOwnGCS finds the machine's credentials itself. The driver would take a lack of them for an empty key, until a restart.
func openOwnGCS(ctx context.Context, bucket string) (*blob.Bucket, error) {
	client := gcp.NewAnonymousHTTPClient(http.DefaultTransport)
	if os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		own, err := gcp.DefaultCredentials(context.WithoutCancel(ctx)) // it renews tokens under this context
		if err == nil {
			client, err = gcp.NewHTTPClient(http.DefaultTransport, own.TokenSource)
		}
		if err != nil { // which can quote the key file
			return nil, ebb.Errorf(ebb.FailedPrecondition, "the machine has no usable Google credentials, which gs:// needs. "+
				"Set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login")
		}
	}
	return gcsblob.OpenBucket(ctx, client, bucket, nil)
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

// openS3 takes the region and the endpoint from the machine's settings, with a key too.
func openS3(ctx context.Context, bucket string, key ebb.Credential) (*blob.Bucket, error) {
	// Most other servers have no regions, and Amazon's refusal names the right one.
	options := []func(*config.LoadOptions) error{config.WithDefaultRegion("us-east-1")}
	if key.Secret != "" {
		id, rest, ok := key.Value.Login()
		if !ok {
			return nil, ebb.Errorf(ebb.FailedPrecondition, "secret %s does not have the form ACCESS_KEY_ID:SECRET_ACCESS_KEY, which s3:// needs", key.Secret)
		}
		secret, session, _ := strings.Cut(rest, ":")
		options = append(options, config.WithCredentialsProvider(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret, SessionToken: session}, nil
		})))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}
	virtualHosts, _ := strconv.ParseBool(os.Getenv(virtualHostsVariable)) // unset is false
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		// As the AWS CLI does. The SDK would look up BUCKET.HOST, which few servers of one's own answer to.
		o.UsePathStyle = o.BaseEndpoint != nil && !virtualHosts
	})
	return s3blob.OpenBucket(ctx, client, bucket, &s3blob.Options{RequestChecksumCalculation: settings.RequestChecksumCalculation})
}

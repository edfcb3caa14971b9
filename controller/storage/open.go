package storage

import (
	"context"

	"gocloud.dev/blob"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// OpenBucket opens a bucket such as "gs://models" with the machine's own credentials, for what Storage does not offer.
func OpenBucket(ctx context.Context, name ebb.URI) (*blob.Bucket, error) {
	b, err := openBucket(ctx, name)
	return b.Bucket, err
}

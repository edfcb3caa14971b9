package storage

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"gocloud.dev/blob"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// uploadTimeout keeps a bucket that never answers from holding a job open for ever.
const uploadTimeout = 10 * time.Minute

type bucket struct {
	*blob.Bucket
	name ebb.URI
}

func openBucket(ctx context.Context, name ebb.URI) (bucket, error) {
	b, err := OpenBucket(ctx, name, ebb.Credential{})
	return bucket{b, name}, err
}

func (b bucket) glob(ctx context.Context, pattern string) (files []ebb.URI, err error) {
	objects := b.List(&blob.ListOptions{Prefix: pattern[:strings.IndexAny(pattern, `*?\`)]})
	for len(files) <= ebb.MaxInputFiles {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		// Consoles show an empty object whose name ends in a slash as a folder.
		if match, _ := path.Match(pattern, object.Key); match && !strings.HasSuffix(object.Key, "/") && !hidden(pattern, object.Key) {
			files = append(files, b.name.Join(object.Key))
		}
	}
	return files, nil
}

func (b bucket) open(ctx context.Context, key string) (io.ReadCloser, error) {
	return b.NewReader(ctx, key, nil)
}

func (b bucket) put(ctx context.Context, key string, content io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	return b.Upload(ctx, key, content, &blob.WriterOptions{ContentType: "application/jsonl"})
}

func (b bucket) remove(ctx context.Context, key string) error { return b.Delete(ctx, key) }

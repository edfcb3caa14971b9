package artifact

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	gcs "cloud.google.com/go/storage"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/ebb-serving/terraform-provider-ebb/controller/storage"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// bucket is an object or a folder in Cloud Storage or S3.
type bucket struct {
	*blob.Bucket
	artifact ebb.Artifact
	reader   string
}

func openBucket(ctx context.Context, a ebb.Artifact, key ebb.Credential) (source, error) {
	b, err := storage.OpenBucket(ctx, ebb.URI(string(a.Scheme)+"://"+a.Store), key)
	return bucket{b, a, reader(key, "the host's credentials")}, err
}

func (b bucket) list(ctx context.Context) (l listing, err error) {
	key, folder := b.artifact.Path, b.artifact.Path
	if key != "" && !strings.HasSuffix(key, "/") {
		folder += "/" // or "chat" would take in "chat-large"
	}
	for objects := b.List(&blob.ListOptions{Prefix: folder}); len(l.Files) <= maxFiles; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return l, b.explain(err)
		}
		// Consoles show an empty object whose name ends in a slash as a folder.
		if !strings.HasSuffix(object.Key, "/") {
			if err := b.add(&l, object, strings.TrimPrefix(object.Key, folder)); err != nil {
				return l, err
			}
		}
	}
	if len(l.Files) > 0 || key == folder {
		return l, nil
	}

	first, _, err := b.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: key})
	if l.Single = len(first) > 0 && first[0].Key == key; !l.Single {
		return l, b.explain(err)
	}
	err = b.add(&l, first[0], path.Base(key))
	return l, err
}

func (b bucket) add(l *listing, object *blob.ListObject, name string) error {
	f := file{Name: name, Size: object.Size, key: object.Key}
	var google gcs.ObjectAttrs
	var amazon s3types.Object
	switch {
	case object.As(&google):
		if google.ContentEncoding == "gzip" && !b.artifact.Excludes(name) {
			return hopeless("%.200q is stored with Content-Encoding gzip, so it cannot be verified. Upload it as it is", name)
		}
		f.Sum = checksum{sumCRC32C, fmt.Sprintf("%08x", google.CRC32C)}
	case len(object.MD5) == md5.Size: // the driver takes any hexadecimal ETag for one
		f.Sum = checksum{sumMD5, hex.EncodeToString(object.MD5)}
	case object.As(&amazon): // it was uploaded in parts
		f.Version = aws.ToString(amazon.ETag) + object.ModTime.UTC().String()
	}
	l.Files = append(l.Files, f)
	return nil
}

func (b bucket) read(ctx context.Context, f file, offset, length int64) (io.ReadCloser, error) {
	r, err := b.NewRangeReader(ctx, f.key, offset, length, &blob.ReaderOptions{BeforeRead: quietly})
	if err != nil {
		return nil, b.explain(err)
	}
	return r, nil
}

// quietly stops S3's client from printing, for each piece, that a range has no checksum.
func quietly(as func(any) bool) error {
	var options *[]func(*s3.Options)
	if as(&options) {
		*options = append(*options, func(o *s3.Options) { o.DisableLogOutputChecksumValidationSkipped = true })
	}
	return nil
}

// disowns knows that the ETag of an object that is encrypted with KMS only looks like an MD5.
func (b bucket) disowns(ctx context.Context, f file) bool {
	var head s3.HeadObjectOutput
	attributes, err := b.Attributes(ctx, f.key)
	return err == nil && attributes.As(&head) && strings.HasPrefix(string(head.ServerSideEncryption), "aws:kms")
}

func (b bucket) explain(err error) error {
	if advice := storage.Misplaced(err); advice != "" {
		return hopeless("%s", advice)
	}
	if gcerrors.Code(err) == gcerrors.NotFound || storage.Denied(err) {
		return hopeless("it does not exist, or %s may not read it: %v", b.reader, err)
	}
	return err
}

// Package storage reads and writes files by URI, on the controller's disk or in buckets.
//
// An *ebb.Error from it is one that trying again will not heal.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"gocloud.dev/gcerrors"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// volume is the disk, or one bucket.
type volume interface {
	// glob returns the files that match a pattern of path.Match. It may stop once it has more than ebb.MaxInputFiles.
	glob(ctx context.Context, pattern string) ([]ebb.URI, error)
	open(ctx context.Context, key string) (io.ReadCloser, error)
	// put replaces a file in one step: after a crash it is whole, or as it was.
	put(ctx context.Context, key string, content io.Reader) error
	remove(ctx context.Context, key string) error
	io.Closer
}

// Storage opens a bucket, and looks for credentials, only when a URI first names it.
// The zero value is ready. It is not safe for concurrent use.
type Storage struct {
	volumes map[ebb.URI]volume
}

func (s *Storage) volume(ctx context.Context, uri ebb.URI) (volume, string, error) {
	name, key := uri.Split()
	if name == ebb.LocalDisk {
		return disk{}, key, nil
	}
	if s.volumes[name] == nil {
		opened, err := openBucket(ctx, name)
		if err != nil {
			return nil, "", err
		}
		if s.volumes == nil {
			s.volumes = map[ebb.URI]volume{}
		}
		s.volumes[name] = opened
	}
	return s.volumes[name], key, nil
}

// Close closes the buckets.
func (s *Storage) Close() (err error) {
	for _, v := range s.volumes {
		err = errors.Join(err, v.Close())
	}
	return err
}

// Only "*" and "?" are wildcards: a bracket is far more often part of a name.
var literal = strings.NewReplacer(`\`, `\\`, `[`, `\[`)

// Expand returns the files that the URIs name, each once: in the order given, and by name within a pattern.
func (s *Storage) Expand(ctx context.Context, uris []ebb.URI) (files []ebb.URI, err error) {
	seen := map[ebb.URI]bool{}
	for _, uri := range uris {
		matches := []ebb.URI{uri}
		if uri.HasWildcard() {
			if matches, err = s.glob(ctx, uri); err != nil {
				return nil, err
			}
		}
		for _, match := range matches {
			if bucket, key := match.Split(); bucket == ebb.LocalDisk {
				match = bucket + ebb.URI(path.Clean(key))
			}
			if !seen[match] {
				seen[match], files = true, append(files, match)
			}
		}
		if len(files) > ebb.MaxInputFiles {
			return nil, ebb.Errorf(ebb.InvalidArgument, "with %s the job has more than %d input files. Divide it, or join the files.", uri, ebb.MaxInputFiles)
		}
	}
	return files, nil
}

func (s *Storage) glob(ctx context.Context, uri ebb.URI) (matches []ebb.URI, err error) {
	v, key, err := s.volume(ctx, uri)
	if err == nil {
		matches, err = v.glob(ctx, literal.Replace(key))
	}
	if err == nil && len(matches) == 0 {
		return nil, ebb.Errorf(ebb.NotFound, "no file that the controller can see matches %s", uri)
	}
	slices.Sort(matches)
	return matches, explain("list", uri, err)
}

// hidden reports whether a wildcard passes over a file, as a shell's does over ".DS_Store".
func hidden(pattern, key string) bool {
	return path.Base(key)[0] == '.' && path.Base(pattern)[0] != '.'
}

// Open starts reading a file.
func (s *Storage) Open(ctx context.Context, uri ebb.URI) (r io.ReadCloser, err error) {
	v, key, err := s.volume(ctx, uri)
	if err == nil {
		r, err = v.open(ctx, key)
	}
	return r, explain("read", uri, err)
}

// Put creates or replaces a file in one step.
func (s *Storage) Put(ctx context.Context, uri ebb.URI, content io.Reader) error {
	v, key, err := s.volume(ctx, uri)
	if err == nil {
		err = v.put(ctx, key, content)
	}
	return explain("write", uri, err)
}

// CheckWritable writes a file in a folder and deletes it again.
func (s *Storage) CheckWritable(ctx context.Context, folder ebb.URI) error {
	v, key, err := s.volume(ctx, folder.Join(".write-check"))
	if err == nil {
		err = v.put(ctx, key, strings.NewReader(""))
	}
	if err == nil {
		err = v.remove(ctx, key)
	}
	return explain("write to", folder, err)
}

var errNotAFile = errors.New(`it is not a regular file; for the files in a folder, add "/*"`)

func explain(verb string, uri ebb.URI, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist), gcerrors.Code(err) == gcerrors.NotFound:
		return ebb.Errorf(ebb.NotFound, "cannot %s %s: the controller does not find it: %v", verb, uri, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, errNotAFile), errors.Is(err, syscall.ENOTDIR), Denied(err):
		return ebb.Errorf(ebb.FailedPrecondition, "cannot %s %s: %v", verb, uri, err)
	case Misplaced(err) != "":
		return ebb.Errorf(ebb.FailedPrecondition, "cannot %s %s: %s", verb, uri, Misplaced(err))
	}
	return fmt.Errorf("cannot %s %s: %w", verb, uri, err)
}

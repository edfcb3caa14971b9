package artifact

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// maxFiles is far more than any model has. It stops a URI that names a whole data lake.
const maxFiles = 100_000

// source is a place from which an artifact is downloaded. Its methods are safe for concurrent use.
type source interface {
	// list returns the files, excluded ones too. It may stop once it has more than maxFiles.
	list(ctx context.Context) (listing, error)
	// read returns part of a file. length is above zero.
	read(ctx context.Context, f file, offset, length int64) (io.ReadCloser, error)
	// disowns reports whether a checksum that did not match was never one of the file's content.
	disowns(ctx context.Context, f file) bool
	io.Closer
}

// file is one file of an artifact, as its source describes it.
type file struct {
	Name    string   `json:"name"` // from the artifact's top, with slashes
	Size    int64    `json:"size"`
	Sum     checksum `json:"sum,omitzero"`
	Version string   `json:"version,omitempty"` // changes with the content; for a file without a checksum

	key string // what the source calls it
}

// listing is what an artifact holds at one time.
type listing struct {
	Files  []file `json:"files"`
	Single bool   `json:"single,omitempty"` // the URI names a file, not a folder

	revision string // the commit, where the source has those
}

func open(ctx context.Context, a ebb.Artifact, key ebb.Credential, cfg Config) (source, error) {
	if a.Scheme == ebb.SchemeHuggingFace {
		return openHub(a, key, cfg.Hub)
	}
	return openBucket(ctx, a, key)
}

// survey returns the files that are to be downloaded, by name. None of them can land outside its folder.
func survey(ctx context.Context, from source, a ebb.Artifact) (listing, error) {
	var l listing
	err := retry(ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		l, err = from.list(ctx)
		return err
	})
	switch {
	case err != nil:
		return l, err
	case len(l.Files) == 0:
		return l, hopeless("there is no such object or folder")
	case len(l.Files) > maxFiles:
		return l, hopeless("it has more than %d files", maxFiles)
	}
	if l.Files = slices.DeleteFunc(l.Files, func(f file) bool { return a.Excludes(f.Name) }); len(l.Files) == 0 {
		return l, hopeless("container.artifact.exclude leaves none of its files")
	}
	slices.SortFunc(l.Files, func(x, y file) int { return strings.Compare(x.Name, y.Name) })

	seen := map[string]bool{}
	for _, f := range l.Files {
		if !fs.ValidPath(f.Name) || f.Name == "." || strings.ContainsRune(f.Name, 0) || f.Size < 0 || f.Size > 1<<45 {
			return l, hopeless("%.200q cannot be a file in a folder. Rename or exclude it", f.Name)
		}
		for name := f.Name; name != "."; name = path.Dir(name) {
			if seen[name] {
				return l, hopeless("%.200q is the name of two things. Rename or exclude one", name)
			}
		}
		seen[f.Name] = true
	}
	return l, nil
}

func (l listing) size() (bytes int64) {
	for _, f := range l.Files {
		bytes += f.Size
	}
	return bytes
}

// digest is the same for the same files in the same place, whichever revision or excludes led to them.
// Each secret has copies of its own, because whoever may list files may not be allowed to read them.
func (l listing) digest(a ebb.Artifact, secret ebb.Name) string {
	hash := sha256.New()
	fmt.Fprint(hash, secret)
	fmt.Fprintf(hash, "%q %q %q %t", a.Scheme, a.Store, strings.TrimSuffix(a.Path, "/"), l.Single)
	for _, f := range l.Files {
		fmt.Fprintf(hash, " %q %d %q %q", f.Name, f.Size, f.Sum, f.Version)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// reader names who is reading, for an error.
func reader(key ebb.Credential, hosts string) string {
	if key.Secret == "" {
		return hosts
	}
	return fmt.Sprintf("the secret %q", key.Secret.ID())
}

// hopeless returns an error that trying again will not heal.
func hopeless(format string, args ...any) error {
	return ebb.Errorf(ebb.FailedPrecondition, format, args...)
}

// IsHopeless reports whether err would stop every other try too, such as for want of the object.
func IsHopeless(err error) bool {
	_, is := errors.AsType[*ebb.Error](err)
	return is
}

package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	streams          = 8 // pieces that one download fetches at a time
	defaultPieceSize = 64 << 20
	// patience is how long a source may stay silent.
	patience = time.Minute
)

// download fills one entry's folder. A file is put together in partsDir, where a mark records each piece that is on
// the disk, and moves to filesDir only when it is whole and verified. So a download can be cut off at any moment.
type download struct {
	cfg      Config
	artifact ebb.Artifact
	key      ebb.Credential
	listing  listing
	dir      string
	fetched  atomic.Int64 // bytes

	cancel  context.CancelFunc
	waiters int           // guarded by Cache.mu
	done    chan struct{} // closed once err is set
	err     error

	from source
	root *os.Root
}

func (d *download) run(ctx context.Context) (err error) {
	if d.root, err = os.OpenRoot(d.dir); err != nil {
		return err
	}
	defer d.root.Close()
	d.artifact.Revision = d.listing.revision
	if d.from, err = open(ctx, d.artifact, d.key, d.cfg); err != nil {
		return err
	}
	defer d.from.Close()
	// Still readable by all, because containers may be running on a copy that is being repaired.
	if err := errors.Join(d.root.MkdirAll(filesDir, 0o700), chmodFolders(path.Join(d.dir, filesDir), 0o755)); err != nil {
		return err
	}
	if err := d.fetchAll(ctx); err != nil {
		return err
	}

	// Files that were read while they were being replaced can each be whole, and still not belong together.
	again, err := survey(ctx, d.from, d.artifact)
	if err != nil {
		return err
	}
	if again.digest(d.artifact, d.key.Secret) != d.listing.digest(d.artifact, d.key.Secret) {
		return errors.New("it changed while it was being downloaded")
	}
	return errors.Join(d.root.RemoveAll(partsDir), chmodFolders(path.Join(d.dir, filesDir), 0o555))
}

func (d *download) fetchAll(ctx context.Context) error {
	size := cmp.Or(d.cfg.PieceSize, defaultPieceSize)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(streams)
	for i, f := range d.listing.Files {
		if f.isIn(d.dir) {
			d.fetched.Add(f.Size)
			continue
		}
		part, left := path.Join(partsDir, strconv.Itoa(i)), new(atomic.Int64)
		pieces := max((f.Size+size-1)/size, 1)
		left.Store(pieces)
		for n := range pieces {
			group.Go(func() error {
				err := retry(ctx, func() error { return d.fetchPiece(ctx, f, part, n*size, min(size, f.Size-n*size)) })
				if err == nil && left.Add(-1) == 0 {
					err = d.finish(ctx, f, part)
				}
				if errors.Is(err, syscall.ENAMETOOLONG) {
					err = hopeless("its name is too long for a file")
				}
				if err != nil {
					return fmt.Errorf("%.200q: %w", f.Name, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

func (d *download) fetchPiece(ctx context.Context, f file, part string, offset, length int64) error {
	data, mark := path.Join(part, "data"), path.Join(part, fmt.Sprintf("%d+%d", offset, length))
	if d.exists(mark) {
		d.fetched.Add(length)
		return nil
	}
	if err := d.root.MkdirAll(part, 0o700); err != nil {
		return err
	}
	out, err := d.root.OpenFile(data, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	if length > 0 {
		if err := d.copy(ctx, io.NewOffsetWriter(out, offset), f, offset, length); err != nil {
			return err
		}
	}
	if err := out.Sync(); err != nil {
		return err
	}
	return d.root.WriteFile(mark, nil, 0o600)
}

func (d *download) exists(name string) bool {
	_, err := d.root.Stat(name)
	return err == nil
}

func (d *download) copy(ctx context.Context, to io.Writer, f file, offset, length int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(patience, func() { cancel(fmt.Errorf("nothing arrived for %s", ebb.Duration(patience))) })
	defer stall.Stop()

	content, err := d.from.read(ctx, f, offset, length)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer content.Close()
	for copied := int64(0); copied < length; stall.Reset(patience) {
		n, err := io.CopyN(to, content, min(length-copied, 256<<10))
		copied += n
		if d.fetched.Add(n); err != nil {
			d.fetched.Add(-copied)
			return fmt.Errorf("it broke off: %w", cmp.Or(context.Cause(ctx), err))
		}
	}
	return nil
}

// finish verifies a file whose pieces are all there, and moves it into place.
func (d *download) finish(ctx context.Context, f file, part string) error {
	data, final := path.Join(part, "data"), path.Join(filesDir, f.Name)
	content, err := d.root.Open(data)
	if err != nil {
		return errors.Join(err, d.root.RemoveAll(part))
	}
	defer content.Close()
	err = f.verify(ctx, content)
	if errors.Is(err, errCorrupt) && d.from.disowns(ctx, f) {
		err = nil
	}
	if ctx.Err() != nil {
		return ctx.Err() // the pieces may be good
	}
	if err == nil {
		err = cmp.Or(content.Chmod(0o444), d.root.MkdirAll(path.Dir(final), 0o700), d.root.Rename(data, final))
	}
	return errors.Join(err, d.root.RemoveAll(part))
}

// isIn reports whether an entry's folder has the file. It was verified when it got there.
func (f file) isIn(dir string) bool {
	info, err := os.Lstat(path.Join(dir, filesDir, f.Name))
	return err == nil && info.Mode().IsRegular() && info.Size() == f.Size
}

// retry rides out a hiccup. An outage is left to the caller, whose next try takes up where this one stopped.
func retry(ctx context.Context, try func() error) (err error) {
	for _, wait := range []time.Duration{0, 0, time.Second, 4 * time.Second} {
		wakeup.Sleep(ctx, wait)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err = try(); err == nil || IsHopeless(err) || errors.Is(err, syscall.ENOSPC) {
			break
		}
	}
	return err
}

func chmodFolders(dir string, mode fs.FileMode) error {
	var errs []error
	err := filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(name, mode)
		}
		errs = append(errs, err)
		return nil
	})
	return errors.Join(append(errs, err)...)
}

// RemoveAll is os.RemoveAll for a tree with read-only folders in it.
func RemoveAll(dir string) error {
	_ = chmodFolders(dir, 0o700) // RemoveAll reports what matters
	return os.RemoveAll(dir)
}

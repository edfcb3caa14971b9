package storage

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type disk struct{}

func (disk) glob(_ context.Context, pattern string) (files []ebb.URI, err error) {
	matches, err := filepath.Glob(pattern)
	for _, match := range matches {
		// A broken link stays in, so that reading it fails and no input is left out in silence.
		if info, err := os.Stat(match); (err != nil || !info.IsDir()) && !hidden(pattern, match) {
			files = append(files, ebb.LocalDisk+ebb.URI(match))
		}
	}
	return files, err
}

func (disk) open(_ context.Context, file string) (io.ReadCloser, error) {
	// Opening a pipe would block, and it could not be read twice.
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, errNotAFile
	}
	return os.Open(file)
}

func (disk) put(_ context.Context, file string, content io.Reader) error {
	dir := filepath.Dir(file)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// The name is fixed, so that the next attempt takes over what a crash has left.
	temp, err := os.Create(filepath.Join(dir, "."+filepath.Base(file)+".partial"))
	if err != nil {
		return err
	}
	_, err = io.Copy(temp, content)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	if err := os.Rename(temp.Name(), file); err != nil {
		return err
	}
	return SyncFolder(dir)
}

// SyncFolder makes the names in a folder outlast a power cut.
func SyncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (disk) remove(_ context.Context, file string) error { return os.Remove(file) }

func (disk) Close() error { return nil }

package sidecar

import (
	"cmp"
	"context"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// FilesDir is the folder, in the one that Fetch is given, that the server mounts.
	FilesDir = "files"
	// ExitHopeless is the exit status of a fetch that no other Pod would get further with.
	ExitHopeless = 3
	// FailurePrefix starts the last line of a fetch that failed.
	FailurePrefix = "failed: "

	// SecretNameVariable gives a fetch the name of its model's secret, if it has one.
	SecretNameVariable = "EBB_DOWNLOAD_SECRET_NAME"
	// SecretVariable holds that secret's value.
	SecretVariable = "EBB_DOWNLOAD_SECRET"
)

// Target returns where in FilesDir an artifact is put. A Pod's command is fixed before anyone knows whether the URI
// names a file or a folder, so whatever may be a file keeps its name.
func Target(a ebb.Artifact) string {
	if a.Path == "" || strings.HasSuffix(a.Path, "/") {
		return ""
	}
	return path.Base(path.Clean("/" + a.Path))
}

// Fetch downloads an artifact into an empty folder.
func Fetch(ctx context.Context, dir string, a ebb.Artifact, progress func(string)) error {
	cache, err := artifact.Open(artifact.Config{Dir: filepath.Join(dir, "download"), MaxBytes: math.MaxInt64})
	if err != nil {
		return err
	}
	key := ebb.Credential{Secret: ebb.Name(os.Getenv(SecretNameVariable)), Value: ebb.Confidential(os.Getenv(SecretVariable))}
	fetched, err := cache.Acquire(ctx, artifact.Request{Artifact: a, Key: key, Progress: progress})
	if err != nil {
		return err
	}
	// The cache's folders are closed to the server's user, and read-only, which would keep them from moving.
	target := filepath.Join(dir, FilesDir, Target(a))
	return cmp.Or(os.Chmod(filepath.Dir(fetched), 0o755), os.Chmod(fetched, 0o755), os.MkdirAll(filepath.Dir(target), 0o755), os.Rename(fetched, target))
}

package ebb

import (
	"fmt"
	"path"
	"strings"
)

// URI names a file on the controller's machine, or an object in a bucket.
// Nothing in it is escaped: people write "file://${path}", and a "#" or "%" there is part of the path.
type URI string

// Split returns the bucket, such as "gs://models", and the key in it. For a file they are "file://" and the path.
func (u URI) Split() (bucket URI, key string) {
	if file, ok := strings.CutPrefix(string(u), string(LocalDisk)); ok {
		return LocalDisk, file
	}
	scheme, rest, _ := strings.Cut(string(u), "://")
	name, key, _ := strings.Cut(rest, "/")
	return URI(scheme + "://" + name), key
}

// LocalDisk is the bucket of every file:// URI.
const LocalDisk URI = "file://"

// Join returns the URI of something inside u.
func (u URI) Join(name string) URI { return URI(strings.TrimSuffix(string(u), "/") + "/" + name) }

// HasWildcard reports whether u is a pattern.
func (u URI) HasWildcard() bool { return strings.ContainsAny(string(u), "*?") }

var bucketPattern = newPattern(`^(gs|s3)://[a-z0-9][a-z0-9._-]{1,221}$`)

func (u URI) check() error {
	switch bucket, key := u.Split(); {
	case bucket == LocalDisk && !path.IsAbs(key):
		return fmt.Errorf(`%.200q needs an absolute path after "file://"; in Terraform, use abspath()`, u)
	case bucket != LocalDisk && !bucketPattern.MatchString(string(bucket)):
		return fmt.Errorf("%.200q does not have the form file:///PATH, gs://BUCKET/PATH or s3://BUCKET/PATH", u)
	}
	return nil
}

func (u URI) checkInput() error {
	switch _, key := u.Split(); {
	case u.check() != nil:
		return u.check()
	case key == "" || strings.HasSuffix(key, "/"):
		return fmt.Errorf("%.200q names a folder; for the files in it, use %.200q", u, u.Join("*"))
	case strings.Contains(key, "**"):
		return fmt.Errorf(`%.200q holds "**", which is not supported; use one "*" for each level of folders`, u)
	}
	return nil
}

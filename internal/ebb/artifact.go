package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// MaxExcludes is how many patterns an artifact may leave out.
const MaxExcludes = 100

// ArtifactOptions say how a server gets the files at Runtime.ArtifactURI.
type ArtifactOptions struct {
	Exclude  []string          `json:"exclude,omitempty"`   // what is not downloaded
	PoolURIs map[string]string `json:"pool_uris,omitempty"` // another source for each of these pools
	// PassThrough downloads and mounts nothing, and hands over the URI itself.
	PassThrough bool `json:"pass_through,omitempty"`
}

func (c Container) artifactOptions() ArtifactOptions { return *cmp.Or(c.Artifact, &ArtifactOptions{}) }

// Scheme says where an artifact is kept.
type Scheme string

// The places from which a host can get an artifact.
const (
	SchemeFile        Scheme = "file"
	SchemeGCS         Scheme = "gs"
	SchemeS3          Scheme = "s3"
	SchemeHuggingFace Scheme = "hf"
)

// Artifact is a model's files as one pool gets them. The zero value is no artifact.
type Artifact struct {
	URI    string
	Scheme Scheme // empty if URI is only handed over
	Store  string // the bucket or the repository
	// Path is the file or folder on the host, or the object or folder in the bucket.
	Path     string
	Revision string // of a repository
	Exclude  []string
}

// Downloaded reports whether a host has to fetch the artifact.
func (a Artifact) Downloaded() bool { return a.Scheme != "" && a.Scheme != SchemeFile }

// ArtifactIn returns the artifact of the replicas in a pool.
func (r Runtime) ArtifactIn(pool string) (Artifact, error) {
	options := r.Container.artifactOptions()
	return options.parse(cmp.Or(options.PoolURIs[pool], r.ArtifactURI))
}

var (
	anyURI     = newPattern(`^[a-z][a-z0-9+.-]*://[^\x00]+$`)
	bucketURI  = newPattern(`^(?:gs|s3)://([a-z0-9][a-z0-9._-]{1,221})(?:/(.*))?$`)
	hubURI     = newPattern(`^hf://((?:\w[\w.-]{0,95}/)?\w[\w.-]{0,95})(?:@(\w[\w./-]{0,199}))?$`)
	errNoLogin = errors.New("must not hold a password, a token or a query: the host's own credentials are used")
)

// parse does without url.Parse: people write "file://${path}", and a "#" or "%" in it is part of the path.
func (o ArtifactOptions) parse(uri string) (Artifact, error) {
	if uri == "" {
		return Artifact{}, nil
	}
	if o.PassThrough && anyURI.MatchString(uri) {
		return Artifact{URI: uri}, nil
	}
	scheme, rest, _ := strings.Cut(uri, "://")
	a := Artifact{URI: uri, Scheme: Scheme(scheme), Exclude: o.Exclude}
	switch host, _, _ := strings.Cut(rest, "/"); {
	case strings.ContainsRune(uri, 0):
		return a, errors.New("must not contain a NUL character")
	case a.Scheme == SchemeFile:
		if a.Path = rest; !path.IsAbs(rest) {
			return a, fmt.Errorf(`%.200q is not "file://" followed by an absolute path; in Terraform, use abspath()`, uri)
		}
	case strings.Contains(host, ":"), strings.Contains(rest, "?"):
		return a, errNoLogin // and so is not repeated
	case bucketURI.MatchString(uri):
		parts := bucketURI.FindStringSubmatch(uri)
		a.Store, a.Path = parts[1], parts[2]
	case hubURI.MatchString(uri):
		parts := hubURI.FindStringSubmatch(uri)
		a.Store, a.Revision = parts[1], cmp.Or(parts[2], "main")
	default:
		return a, fmt.Errorf("%.200q does not have the form file:///PATH, gs://BUCKET/PATH, s3://BUCKET/PATH or hf://OWNER/REPO@REVISION", uri)
	}
	return a, nil
}

// Excludes reports whether a file, named from the artifact's top, is left out. As in .gitignore, a pattern that
// matches a folder covers all that is in it, and one without a slash inside matches at any depth.
func (a Artifact) Excludes(file string) bool {
	segments := strings.Split(file, "/")
	for _, pattern := range a.Exclude {
		pattern = strings.TrimSuffix(pattern, "/")
		for i, name := range segments {
			if strings.Contains(pattern, "/") {
				name = strings.Join(segments[:i+1], "/")
			}
			if match, _ := path.Match(strings.TrimPrefix(pattern, "/"), name); match { // a bad pattern was refused
				return true
			}
		}
	}
	return false
}

func (r Runtime) validateArtifact() (v Violations) {
	const field = "container.artifact"
	options := r.Container.artifactOptions()
	check := func(at, uri string) {
		if _, err := options.parse(uri); err != nil {
			v.addGiven(at, field+".pass_through", "%v", err)
		}
	}
	check("artifact_uri", r.ArtifactURI)
	for _, pool := range slices.Sorted(maps.Keys(options.PoolURIs)) {
		v.Check(field+".pool_uris", KindPool.CheckID(pool))
		if options.PoolURIs[pool] == "" {
			v.Add(field+".pool_uris", "the URI for pool %.80q is empty", pool)
		}
		check(field+".pool_uris", options.PoolURIs[pool])
	}
	if r.ArtifactURI == "" && (len(options.Exclude) > 0 || len(options.PoolURIs) > 0 || options.PassThrough) {
		v.addGiven("artifact_uri", field, "is required when container.artifact is set")
	}
	if options.PassThrough && len(options.Exclude) > 0 {
		v.Add(field+".exclude", "cannot be set together with pass_through, which downloads nothing")
	}
	if len(options.Exclude) > MaxExcludes {
		v.Add(field+".exclude", "has %d patterns; the limit is %d", len(options.Exclude), MaxExcludes)
	}
	for i, pattern := range options.Exclude {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.Contains(pattern, "**") {
			v.Add(indexed(field+".exclude", i), `%.80q is not a pattern such as "*.bin" or "original/"; "**" is not supported`, pattern)
		}
	}
	return v
}

package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Project holds a project's settings. A project needs no record to exist.
type Project struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	// DefaultPools are copied into each deployment that names no pools of its own, when it is made.
	DefaultPools []string `json:"default_pools,omitempty"`
	Allowance
	Times
}

// Allowance is what a project may reach with the credentials of the controller and its hosts.
// An admin of all projects needs none, and only such an admin can change it.
type Allowance struct {
	Buckets       []URI    `json:"allowed_buckets,omitempty"`       // each a bucket, or a folder in one
	Subscriptions []string `json:"allowed_subscriptions,omitempty"` // projects/P/subscriptions/S
	Pools         []string `json:"allowed_pools,omitempty"`         // of those that lend a container something
}

var subscriptionName = newPattern(`^projects/[^/]{1,63}/subscriptions/[^/]{1,63}$`)

// Validate checks everything but the name.
func (p Project) Validate() Violations {
	v := validatePools("default_pools", p.DefaultPools)
	for i, folder := range p.Buckets {
		if bucket, _ := folder.Split(); bucket == LocalDisk || folder.check() != nil || folder.HasWildcard() {
			v.Add(indexed("allowed_buckets", i), "%.200q does not have the form gs://BUCKET or s3://BUCKET, with an optional folder", folder)
		}
	}
	for i, name := range p.Subscriptions {
		if !subscriptionName.MatchString(name) {
			v.Add(indexed("allowed_subscriptions", i), "%.200q does not have the form projects/PROJECT/subscriptions/NAME", name)
		}
	}
	for i, id := range p.Pools {
		v.Check(indexed("allowed_pools", i), KindPool.CheckID(id))
	}
	return v
}

// Equal reports whether both allow the same, in the same words.
func (a Allowance) Equal(other Allowance) bool {
	return slices.Equal(a.Buckets, other.Buckets) && slices.Equal(a.Subscriptions, other.Subscriptions) && slices.Equal(a.Pools, other.Pools)
}

// CheckURIs says why a project may not read or write these with a host's own access, if it may not.
func (a Allowance) CheckURIs(uris ...URI) error {
	for _, uri := range uris {
		bucket, key := uri.Split()
		covers := func(folder URI) bool { return within(string(uri), strings.TrimSuffix(string(folder), "/")) }
		switch {
		case bucket == LocalDisk:
			return fmt.Errorf("%.200q is on a host's disk, which only an admin of all projects may name", uri)
		case !slices.ContainsFunc(a.Buckets, covers) || slices.Contains(strings.Split(key, "/"), ".."):
			return fmt.Errorf("%.200q is not under the project's allowed_buckets, which an admin of all projects sets on ebb_project", uri)
		}
	}
	return nil
}

// CheckRuntime says why a project may not register a model, if it may not.
func (a Allowance) CheckRuntime(r Runtime) error {
	if r.Container.Image == "" {
		return errors.New("a model with no image runs a command on a host, so only an admin of all projects may register or change it")
	}
	options := r.Container.artifactOptions()
	for _, uri := range append(slices.Sorted(maps.Values(options.PoolURIs)), r.ArtifactURI) {
		// A malformed one is refused by Validate. With a secret, a download brings its own credentials.
		artifact, _ := options.parse(uri)
		inBucket := artifact.Scheme == SchemeGCS || artifact.Scheme == SchemeS3
		if artifact.Scheme == SchemeFile || (inBucket && r.Container.SecretUses().Download == "") {
			if err := a.CheckURIs(URI(uri)); err != nil {
				return err
			}
		}
	}
	return nil
}

// ReachesHost reports whether it runs a command on a host, or reads its disk.
func (r Runtime) ReachesHost() bool {
	options := r.Container.artifactOptions()
	onDisk := func(uri string) bool { return strings.HasPrefix(uri, string(LocalDisk)) && !options.PassThrough }
	return r.Container.Image == "" || slices.ContainsFunc(append(slices.Collect(maps.Values(options.PoolURIs)), r.ArtifactURI), onDisk)
}

// CheckScaling says why a project may not scale on these settings, if it may not. What before read already is let be.
func (a Allowance) CheckScaling(s, before Scaling) error {
	for _, name := range s.subscriptions() {
		if !slices.Contains(a.Subscriptions, name) && !slices.Contains(before.subscriptions(), name) {
			return fmt.Errorf("%s is not among the project's allowed_subscriptions, which an admin of all projects sets on ebb_project", name)
		}
	}
	return nil
}

func (s Scaling) subscriptions() (names []string) {
	for _, m := range s.Metrics {
		if m.Kind().Keyword == MetricBacklog {
			names = append(names, "projects/"+m.Labels[LabelProjectID]+"/subscriptions/"+m.Labels[LabelSubscriptionID])
		}
	}
	return names
}

// CheckPool says why a project may not run its own images in a pool, if it may not.
func (a Allowance) CheckPool(p Pool) error {
	k := cmp.Or(p.Kubernetes, &KubernetesPool{})
	if lends := p.GrantsCloudIdentity() || k.MountToken || len(k.VolumeClaims) > 0; lends && !slices.Contains(a.Pools, p.Name.ID()) {
		return fmt.Errorf("pool %q lends its containers an identity or volumes, and is not among the project's allowed_pools, "+
			"which an admin of all projects sets on ebb_project", p.Name.ID())
	}
	return nil
}

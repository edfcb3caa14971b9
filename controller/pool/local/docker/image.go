package docker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/go-units"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
)

const progressPeriod = 2 * time.Second

// ImageName returns an image's name as Images spells it, or says why it is not one.
func ImageName(image string) (string, error) {
	ref, err := reference.ParseDockerRef(image)
	if err != nil {
		return "", fmt.Errorf("image %.200q: %w", image, err)
	}
	return reference.FamiliarString(ref), nil
}

// Images returns the tags and digests of the images that the engine has, in order.
func (e *Engine) Images(ctx context.Context) (names []string, err error) {
	list, err := e.api.ImageList(ctx, client.ImageListOptions{})
	for _, image := range list.Items {
		for _, tag := range slices.Concat(image.RepoTags, image.RepoDigests) {
			if usual, err := ImageName(tag); err == nil { // not "<none>"
				names = append(names, usual)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Ensure pulls an image unless the engine has it, and tells progress how far that is, in words.
// The engine itself lets callers share the download of a layer.
func (e *Engine) Ensure(ctx context.Context, image string, progress func(string)) error {
	_, err := e.api.ImageInspect(ctx, image)
	if errdefs.IsNotFound(err) {
		progress("pulling " + image)
		err = e.pull(ctx, image, progress)
	}
	switch {
	case err == nil:
		return nil
	case errdefs.IsNotFound(err), errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err),
		mentions(err, "manifest unknown", "no matching manifest", "unauthorized:", "denied:", "no basic auth credentials"):
		return hopeless{fmt.Errorf("cannot pull %s: %w. Check the name, and `docker login` as the user that runs ebb", image, err)}
	}
	return fmt.Errorf("cannot pull %s: %w", image, err)
}

func (e *Engine) pull(ctx context.Context, image string, progress func(string)) error {
	login, err := credentials(ctx, image)
	if err != nil {
		return fmt.Errorf("read the host's Docker credentials: %w", err)
	}
	stream, err := e.api.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: login})
	if err != nil {
		return err
	}
	layers, told := map[string]int64{}, time.Now()
	for message, err := range stream.JSONMessages(ctx) {
		switch {
		case err != nil:
			return err
		case message.Error != nil:
			return message.Error
		case message.Status == "Downloading" && message.Progress != nil:
			layers[message.ID] = message.Progress.Current
		}
		if time.Since(told) >= progressPeriod {
			var bytes int64
			for _, n := range layers {
				bytes += n
			}
			told = time.Now()
			progress(fmt.Sprintf("pulling %s: %s so far", image, units.HumanSize(float64(bytes))))
		}
	}
	return ctx.Err()
}

// credentials reads what `docker login` saved for an image's registry, or asks its credential helper.
func credentials(ctx context.Context, image string) (string, error) {
	ref, err := name.ParseReference(image)
	if err != nil {
		return "", nil //nolint:nilerr // this parser is stricter than the engine, which gets the last word
	}
	source, err := authn.Resolve(ctx, authn.DefaultKeychain, ref.Context())
	if err != nil || source == authn.Anonymous {
		return "", err
	}
	login, err := authn.Authorization(ctx, source)
	if err != nil {
		return "", err
	}
	return authconfig.Encode(registry.AuthConfig{
		Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	})
}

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

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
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

// Repository returns an image's name in full, without its tag or digest. It is empty for what is not a name.
func Repository(image string) string {
	ref, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return ""
	}
	return ref.Name()
}

// Images returns the tags and digests of the images that the engine has, in order.
func (e *Engine) Images(ctx context.Context) (names []string, err error) {
	list, err := e.api.ImageList(ctx, client.ImageListOptions{})
	for _, image := range list.Items {
		names = append(names, usualNames(image.RepoTags, image.RepoDigests)...)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func usualNames(tags, digests []string) (names []string) {
	for _, tag := range slices.Concat(tags, digests) {
		if usual, err := ImageName(tag); err == nil { // not "<none>"
			names = append(names, usual)
		}
	}
	return names
}

// Image is one that the engine has.
type Image struct {
	ID    string
	Names []string // its tags and digests, as ImageName spells them
}

// Inspect returns the zero Image if the engine has no such image.
func (e *Engine) Inspect(ctx context.Context, image string) (Image, error) {
	found, err := e.api.ImageInspect(ctx, image)
	if err != nil && !errdefs.IsNotFound(err) {
		return Image{}, fmt.Errorf("look for %s: %w", image, err)
	}
	return Image{found.ID, usualNames(found.RepoTags, found.RepoDigests)}, nil
}

// Pull pulls an image, and tells progress how far that is, in words. The engine itself lets callers share the
// download of a layer.
func (e *Engine) Pull(ctx context.Context, image string, login ebb.Credential, progress func(string)) error {
	progress("pulling " + image)
	return explainPull(image, login, e.pull(ctx, image, login, progress))
}

// Authorise returns an error unless an image's registry gives it to a login. A pull by digest does not show that,
// because the engine may answer it from its own copy.
func (e *Engine) Authorise(ctx context.Context, image string, login ebb.Credential) error {
	encoded, err := credentials(ctx, image, login)
	if err == nil {
		_, err = e.api.DistributionInspect(ctx, image, client.DistributionInspectOptions{EncodedRegistryAuth: encoded})
	}
	return explainPull(image, login, err)
}

// PullRefused reports whether the error of a pull, by Docker, containerd or CRI-O, says that the registry has no such
// image or does not accept the credentials.
func PullRefused(message string) bool {
	// A fault in the host's own store of images is told in the same words, and another try or host may not meet it.
	if Mentions(message, "failed to extract layer", "failed to register layer", "content digest", "extraction snapshot") {
		return false
	}
	return Mentions(message,
		": not found", "404 not found", "manifest unknown", "name unknown", "no matching manifest", "no match for platform", "no image found in",
		": unauthorized", "unauthorized:", "401 unauthorized", "403 forbidden", "authorization failed", "no basic auth credentials",
		": denied", "denied:", "access denied", "is denied")
}

func explainPull(image string, login ebb.Credential, err error) error {
	advice := "`docker login` as the user that runs ebb, or set container.secrets.image_pull"
	if login.Secret != "" {
		advice = fmt.Sprintf("the secret %q", login.Secret.ID())
	}
	switch {
	case err == nil, IsHopeless(err):
		return err
	case errdefs.IsNotFound(err), errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err), PullRefused(err.Error()):
		return hopeless{fmt.Errorf("cannot pull %s: %w. Check the name, and %s", image, err, advice)}
	default:
		return fmt.Errorf("cannot pull %s: %w", image, err)
	}
}

func (e *Engine) pull(ctx context.Context, image string, with ebb.Credential, progress func(string)) error {
	login, err := credentials(ctx, image, with)
	if err != nil {
		return err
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

// Login returns the user and password in a secret for an image pull, or an error that IsHopeless.
func Login(c ebb.Credential) (registry.AuthConfig, error) {
	user, password, ok := c.Value.Login()
	if !ok {
		return registry.AuthConfig{}, hopeless{fmt.Errorf("secret %s does not have the form USER:PASSWORD, which an image pull needs", c.Secret)}
	}
	return registry.AuthConfig{Username: user, Password: password}, nil
}

func credentials(ctx context.Context, image string, c ebb.Credential) (string, error) {
	if c.Secret == "" {
		login, err := hostCredentials(ctx, image)
		if err != nil {
			return "", fmt.Errorf("read the host's Docker credentials: %w", err)
		}
		return login, nil
	}
	login, err := Login(c)
	if err != nil {
		return "", err
	}
	return authconfig.Encode(login)
}

// hostCredentials reads what `docker login` saved for an image's registry, or asks its credential helper.
func hostCredentials(ctx context.Context, image string) (string, error) {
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

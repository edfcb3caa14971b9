package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const privateFile = "private-images.json"

// anyone stands for the host's own credentials, which every model on it may use.
const anyone ebb.Name = ""

// privateImages knows which of the engine's images came with a secret. The engine would run those for whoever names
// them, so any other model must first pull them itself, which lets the registry decide.
type privateImages struct {
	folder supervisor.Folder

	mu     sync.Mutex // guards record and its file
	record pulls
}

type pulls struct {
	// Pulling has the secrets of the pulls that have not been seen to end, by image name. It covers an image
	// between its arrival and its entry in Granted, across a crash too.
	Pulling map[string][]ebb.Name `json:"pulling"`
	// Granted has the secrets for which the registry has given an image, by its ID.
	Granted map[string][]ebb.Name `json:"granted"`
}

func openPrivateImages(dir string) (p *privateImages, err error) {
	p = &privateImages{folder: supervisor.Folder(dir)}
	if p.record, err = supervisor.Load[pulls](p.folder, privateFile); errors.Is(err, fs.ErrNotExist) {
		p.record = pulls{map[string][]ebb.Name{}, map[string][]ebb.Name{}}
	} else if err != nil {
		return nil, fmt.Errorf("read %s in %s: %w", privateFile, dir, err)
	}
	return p, nil
}

// ensure pulls an image unless the engine has it and the holder of login may run it.
func (p *privateImages) ensure(ctx context.Context, api *docker.Engine, image string, login ebb.Credential, progress func(string)) error {
	name, err := docker.ImageName(image)
	if err != nil {
		return err
	}
	have, err := api.Inspect(ctx, image)
	if err != nil || (have.ID != "" && p.allows(have, login.Secret)) {
		return err
	}
	if login.Secret != anyone {
		if err := p.change(func() { p.record.Pulling[name] = with(p.record.Pulling[name], login.Secret) }); err != nil {
			return err
		}
	}
	if err := api.Pull(ctx, image, login, progress); err != nil {
		if docker.IsHopeless(err) && have.ID == "" { // otherwise the image may arrive all the same, or have come with an earlier try
			err = errors.Join(err, p.change(func() { p.endPull(name, login.Secret) }))
		}
		return err
	}
	if have, err = api.Inspect(ctx, image); err != nil {
		return err
	}
	if !p.allows(have, login.Secret) {
		if err := api.Authorise(ctx, image, login); err != nil {
			return err
		}
	}
	return p.change(func() {
		if login.Secret != anyone || p.private(have) {
			p.record.Granted[have.ID] = with(p.record.Granted[have.ID], login.Secret)
		}
		p.endPull(name, login.Secret)
	})
}

// endPull needs p.mu.
func (p *privateImages) endPull(image string, secret ebb.Name) {
	if p.record.Pulling[image] = slices.DeleteFunc(p.record.Pulling[image], func(n ebb.Name) bool { return n == secret }); len(p.record.Pulling[image]) == 0 {
		delete(p.record.Pulling, image)
	}
}

func (p *privateImages) allows(image docker.Image, secret ebb.Name) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	granted := p.record.Granted[image.ID]
	return !p.private(image) || slices.Contains(granted, secret) || slices.Contains(granted, anyone)
}

// private needs p.mu.
func (p *privateImages) private(image docker.Image) bool {
	return len(p.record.Granted[image.ID]) > 0 || slices.ContainsFunc(image.Names, func(name string) bool { return len(p.record.Pulling[name]) > 0 })
}

func (p *privateImages) change(edit func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	return supervisor.Save(p.folder, privateFile, p.record)
}

func with(names []ebb.Name, name ebb.Name) []ebb.Name {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

package gce

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The labels of every VM.
const (
	ControllerLabel = ebb.VMLabelPrefix + "controller"
	PoolLabel       = ebb.VMLabelPrefix + "pool"
	ReplicaLabel    = ebb.VMLabelPrefix + "replica"
)

// owner is the controller's identity, and where it may have VMs.
type owner struct {
	path string
	id   string

	mu   sync.Mutex // guards uses, and the file
	uses []use
}

type ownerFile struct {
	ID   string `json:"id"`
	Uses []use  `json:"uses"`
}

// use is when a VM was last asked for in a zone.
type use struct {
	location
	Time time.Time `json:"time"`
}

// loadOwner makes an identity if there is none. It is saved with its first use.
func loadOwner(dir string) (*owner, error) {
	path := filepath.Join(dir, "owner.json")
	file, err := load[ownerFile](path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		file.ID = strings.ToLower(rand.Text()[:12])
	case err != nil:
		return nil, fmt.Errorf("read %s: %w. Restore it, or delete it and then the VMs labelled %s", path, err, ControllerLabel)
	}
	return &owner{path: path, id: file.ID, uses: file.Uses}, nil
}

func (o *owner) prefix() string { return "ebb-" + o.id + "-" }

// vmName differs from zone to zone, so that a VM which turns up late is never taken for the next one.
func (o *owner) vmName(replica string, zone int) string {
	return fmt.Sprintf("%s%s-%d", o.prefix(), replica, zone)
}

// owns checks the name too, because a VM that someone made as a copy of ours has its labels.
func (o *owner) owns(instance *compute.Instance) bool {
	return instance.Labels[ControllerLabel] == o.id && strings.HasPrefix(instance.Name, o.prefix()+instance.Labels[ReplicaLabel]+"-")
}

// enter records that a VM is about to be asked for.
func (o *owner) enter(at location) error {
	return o.change(func(uses []use) []use {
		return append(slices.DeleteFunc(uses, func(u use) bool { return u.location == at }), use{at, time.Now()})
	})
}

// leave forgets a zone, unless it has been used again since.
func (o *owner) leave(last use) error {
	return o.change(func(uses []use) []use { return slices.DeleteFunc(uses, func(u use) bool { return u == last }) })
}

func (o *owner) change(fn func([]use) []use) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.uses = fn(o.uses)
	return save(o.path, ownerFile{o.id, o.uses})
}

func (o *owner) used() []use {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.uses)
}

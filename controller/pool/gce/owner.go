package gce

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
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
	records pool.Records
	id      string

	mu   sync.Mutex // guards uses, and their document
	uses []use
}

// use is when a VM was last asked for in a zone.
type use struct {
	location
	Time time.Time `json:"time"`
}

func loadOwner(cfg Config) (*owner, error) {
	o := &owner{records: cfg.Records, id: cfg.Installation[:12]} // a VM's name has room for no more
	found, err := cfg.Records.Load(context.Background(), zonesName)
	if len(found) > 0 {
		err = json.Unmarshal(found[0], &o.uses)
	}
	if err != nil {
		return nil, fmt.Errorf("read the zones in use: %w", err)
	}
	for _, settings := range cfg.Search {
		for _, zone := range settings.Zones {
			if err := o.enter(location{settings.Project, zone}); err != nil {
				return nil, err
			}
		}
	}
	return o, nil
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
	return save(o.records, zonesName, o.uses)
}

func (o *owner) used() []use {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.uses)
}

package hosts

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The names of the records.
const authorityName, hostPrefix = "hosts/authority", "hosts/hosts/"

// record is what outlives the controller of a host.
type record struct {
	Name   string `json:"name"`
	Pool   string `json:"pool"`
	Rented bool   `json:"rented,omitempty"`

	Tokens    map[string]time.Time `json:"tokens,omitempty"`    // when each unused one expires, by its hash
	JoinedBy  string               `json:"joined_by,omitempty"` // the hash of the one that was used
	PublicKey []byte               `json:"public_key,omitempty"`

	Address   string       `json:"address,omitempty"` // empty until its first report
	Version   string       `json:"version,omitempty"`
	LostAfter ebb.Duration `json:"lost_after,omitempty"` // as of the latest launch; zero is the default
	Lost      bool         `json:"lost,omitempty"`
	Leaving   string       `json:"leaving,omitempty"`
	LeaveBy   time.Time    `json:"leave_by,omitzero"`

	Machine local.Snapshot `json:"machine"`
}

// placement is what outlives the controller of a replica.
type placement struct {
	Pool     string `json:"pool"`
	Replaces string `json:"replaces,omitempty"`
	// Logging is what is wanted, and Told is what the agent has.
	Logging bool   `json:"logging"`
	Told    bool   `json:"told"`
	Leaving string `json:"leaving,omitempty"` // the agent's own reason, such as a GPU that is out of use
	// Abandoned means that it exited with its host's loss. Whatever is left of it there is a stray.
	Abandoned bool `json:"abandoned,omitempty"`
}

// document is all that is kept of a host. It has the statuses too, so that a restart can route before any agent has reported.
type document struct {
	record
	Replicas map[string]savedReplica `json:"replicas,omitempty"`
}

type savedReplica struct {
	placement
	Status pool.Status `json:"status"`
}

// openAuthority makes the authority at the first start.
func openAuthority(records pool.Records, advertise string, lifetime time.Duration) (*pki.Authority, error) {
	ctx := context.Background()
	found, err := records.Load(ctx, authorityName)
	if err != nil {
		return nil, err
	}
	var pem []byte
	if len(found) > 0 {
		err = json.Unmarshal(found[0], &pem)
	} else if pem, err = pki.NewAuthority(); err == nil {
		data, _ := json.Marshal(pem) // bytes always encode
		err = records.Put(ctx, authorityName, data)
	}
	if err != nil {
		return nil, err
	}
	return pki.OpenAuthority(pem, advertise, lifetime)
}

func (f *Fleet) load() error {
	documents, err := f.cfg.Records.Load(f.ctx, hostPrefix)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, data := range documents {
		var saved document
		if err := json.Unmarshal(data, &saved); err != nil {
			return fmt.Errorf("read the record of host %q: %w. Restore a backup", saved.Name, err)
		}
		h := f.add(saved.record)
		h.saved = data
		for id, s := range saved.Replicas {
			r := &replica{id: id, placement: s.placement, host: h}
			r.show(s.Status)
			f.replicas[id], h.replicas[id] = r, r
		}
		if h.Address != "" && !h.Lost {
			// The silence so far was the controller's, and the agent needs a moment to find it back.
			f.connect(h)
			h.heard = time.Now().Add(restartGrace)
		}
	}
	return nil
}

// save brings a host's document up to date. It takes f.mu.
func (f *Fleet) save(h *host) error {
	h.saving.Lock()
	defer h.saving.Unlock()

	f.mu.Lock()
	h.queued = false
	now := document{h.record, map[string]savedReplica{}}
	for id, r := range h.replicas {
		now.Replicas[id] = savedReplica{r.placement, r.feed.Status()}
	}
	data, err := json.Marshal(now)
	forgotten, current := h.forgotten, f.hosts[h.Name] == h
	f.mu.Unlock()

	switch {
	case err != nil || !current:
		return err
	case f.ctx.Err() != nil:
		return ebb.Errorf(ebb.Unavailable, "the controller is shutting down")
	case forgotten:
		if err := f.cfg.Records.Delete(f.ctx, hostPrefix+now.Name); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.hosts, h.Name)
		h.stop()
		f.changed.Ring()
	case !bytes.Equal(data, h.saved):
		h.saved = nil // a write that fails may have worked
		if err := f.cfg.Records.Put(f.ctx, hostPrefix+now.Name, data); err != nil {
			return fmt.Errorf("record host %q: %w", now.Name, err)
		}
		h.saved = data
	}
	return nil
}

// saveOrLog is for changes that hold whether or not they are saved. The host's next report tries again.
func (f *Fleet) saveOrLog(h *host) {
	// A save that is still waiting will take this change along, so reports do not pile up behind a stalled database.
	f.mu.Lock()
	queued := h.queued
	h.queued = true
	f.mu.Unlock()
	if queued {
		return
	}
	if err := f.save(h); err != nil && f.ctx.Err() == nil {
		f.cfg.Log.Error("cannot save a host", "host", h.Name, "error", err)
	}
}

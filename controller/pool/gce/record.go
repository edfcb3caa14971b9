package gce

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
)

const recordSuffix = ".replica.json"

// record is what outlives the controller of a replica. It holds no join token.
type record struct {
	Spec     pool.Spec `json:"spec"`
	NextZone int       `json:"next_zone,omitempty"` // those before it have been tried or passed over
	VM       vm        `json:"vm,omitzero"`         // the one that is asked for, runs or is being deleted

	HostTime time.Time `json:"host_time,omitzero"` // when the VM began to run
	EndTime  time.Time `json:"end_time,omitzero"`  // when Google will delete it
	Launched bool      `json:"launched,omitempty"` // the agent has taken the replica

	Exit     *pool.Status `json:"exit,omitempty"`
	Log      []string     `json:"log,omitempty"` // as of Exit
	GoneTime time.Time    `json:"gone_time,omitzero"`
}

// location is a zone in a project.
type location struct {
	Project string `json:"project"`
	Zone    string `json:"zone"`
}

// vm is one request for a VM. Its name is also its host's in the Fleet.
type vm struct {
	location
	Name      string `json:"name"`
	RequestID string `json:"request_id"`
	// Asked is when the request was first sent. It is zero while the VM is sure not to exist.
	Asked     time.Time `json:"asked,omitzero"`
	Operation string    `json:"operation,omitempty"` // the create, until it is known to be done
}

func loadRecords(dir string) (records []record, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		rec, err := load[record](path)
		if err == nil && rec.Spec.Settings.ComputeEngine == nil {
			err = errors.New("it names no Compute Engine pool")
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w. Delete it, and its VM will be swept and replaced", path, err)
		}
		records = append(records, rec)
	}
	return records, nil
}

func load[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

func save[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

func (r *replica) path() string { return filepath.Join(r.cfg.Dir, r.order.ID+recordSuffix) }

func (r *replica) snapshot() record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

// update changes the record and saves it. The change holds in memory even if saving fails.
func (r *replica) update(change func(*record)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.erased {
		return nil
	}
	change(&r.record)
	if err := save(r.path(), r.record); err != nil {
		return fmt.Errorf("record replica %s: %w", r.order.ID, err)
	}
	return nil
}

// note is update for what the next controller could find out again.
func (r *replica) note(change func(*record)) {
	if err := r.update(change); err != nil {
		r.log.Error("cannot save a replica", "error", err)
	}
}

func (r *replica) erase() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := os.Remove(r.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.erased = true
	return nil
}

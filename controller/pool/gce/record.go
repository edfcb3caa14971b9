package gce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The names of the records.
const zonesName, replicaPrefix = "gce/zones", "gce/replicas/"

// record is what outlives the controller of a replica. It holds no join token.
type record struct {
	Spec     pool.Spec `json:"spec"`
	NextZone int       `json:"next_zone,omitempty"` // those before it have been tried or passed over
	VM       vm        `json:"vm,omitzero"`         // the one that is asked for, runs or is being deleted

	HostTime time.Time `json:"host_time,omitzero"` // when the VM began to run
	EndTime  time.Time `json:"end_time,omitzero"`  // when Google will delete it
	Launched bool      `json:"launched,omitempty"` // the agent has taken the replica

	Exit     *pool.Status `json:"exit,omitempty"`
	Log      ebb.LogTail  `json:"log,omitempty"` // as of Exit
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

func loadRecords(from pool.Records) (records []record, err error) {
	documents, err := from.Load(context.Background(), replicaPrefix)
	for _, data := range documents {
		var rec record
		err := json.Unmarshal(data, &rec)
		if err == nil && rec.Spec.Settings.ComputeEngine == nil {
			err = errors.New("it names no Compute Engine pool")
		}
		if err != nil {
			return nil, fmt.Errorf("read the record of replica %s: %w. Restore a backup", rec.Spec.ID, err)
		}
		records = append(records, rec)
	}
	return records, err
}

// save is not cut short by Close: what a call to Google has just done should be on record.
func save[T any](to pool.Records, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return to.Put(context.Background(), name, data)
}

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
	if err := save(r.cfg.Records, replicaPrefix+r.order.ID, r.record); err != nil {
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
	if err := r.cfg.Records.Delete(context.Background(), replicaPrefix+r.order.ID); err != nil {
		return err
	}
	r.erased = true
	return nil
}

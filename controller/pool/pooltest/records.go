package pooltest

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Records is pool.Records in memory. The zero value is empty.
type Records struct {
	mu        sync.Mutex
	documents map[string]json.RawMessage
	spared    map[string]ebb.Stray // nil unless a restore awaits confirmation
	failure   error
}

// Load implements pool.Records.
func (r *Records) Load(_ context.Context, prefix string) (found []json.RawMessage, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.documents)) {
		if strings.HasPrefix(name, prefix) {
			found = append(found, r.documents[name])
		}
	}
	return found, nil
}

// Put implements pool.Records.
func (r *Records) Put(_ context.Context, name string, document json.RawMessage) error {
	return r.write(func() { r.documents[name] = document })
}

// Delete implements pool.Records.
func (r *Records) Delete(_ context.Context, name string) error {
	return r.write(func() { delete(r.documents, name) })
}

// MayRemove implements pool.Records.
func (r *Records) MayRemove(_ context.Context, strays ...ebb.Stray) (may bool, err error) {
	err = r.write(func() {
		if may = r.spared == nil; !may {
			for _, s := range strays {
				r.spared[string(s.Kind)+" "+s.ID] = s
			}
		}
	})
	return may, err
}

func (r *Records) write(fn func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.documents == nil {
		r.documents = map[string]json.RawMessage{}
	}
	if r.failure == nil {
		fn()
	}
	return r.failure
}

// Fail makes all but Load return err, until it is called with nil.
func (r *Records) Fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

// Copy returns the documents as they are now.
func (r *Records) Copy() *Records {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &Records{documents: maps.Clone(r.documents)}
}

// Restore goes back to a Copy, and spares strays until Confirm.
func (r *Records) Restore(backup *Records) {
	_ = r.write(func() { r.documents, r.spared = backup.Copy().documents, map[string]ebb.Stray{} })
}

// Confirm lets strays be removed again.
func (r *Records) Confirm() { _ = r.write(func() { r.spared = nil }) }

// Spared returns the kind and ID of each stray that was reported, in order.
func (r *Records) Spared() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.spared))
}

// String returns all of the documents.
func (r *Records) String() string {
	text, _ := json.Marshal(r.Copy().documents) // a broken one shows as nothing
	return string(text)
}

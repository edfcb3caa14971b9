package pool

import (
	"context"
	"encoding/json"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Records is where a pool keeps what the next controller must know, on whichever machine that runs.
// Once this controller has been deposed, all but Load fail.
type Records interface {
	// Load returns the documents whose names start with prefix.
	Load(ctx context.Context, prefix string) ([]json.RawMessage, error)
	// Put adds or replaces a document, durably.
	Put(ctx context.Context, name string, document json.RawMessage) error
	// Delete removes a document. A missing one is not an error.
	Delete(ctx context.Context, name string) error

	// MayRemove must allow the removal of anything that runs with no record. After a restore it reports the strays
	// instead, until an admin confirms, so ask again later.
	MayRemove(ctx context.Context, strays ...ebb.Stray) (bool, error)
}

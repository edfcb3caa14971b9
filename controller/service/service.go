// Package service carries out commands and queries, the same for every door into the controller.
//
// A command validates, writes what is wanted in one transaction, and returns. The reconciler makes it so.
// Roles are enforced here, against the caller in the context, so that no door can forget them.
package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/reconcile"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Service is safe for concurrent use.
type Service struct {
	Store      *store.Store
	Reconciler *reconcile.Reconciler
	Pool       pool.Pool
	Machines   Machines
	Vault      secret.Vault
	Gateways   *relay.Hub
	Keys       *auth.Authenticator
	// Self is who calls when the context does not say. It is set only on the Service that the controller's own tasks use.
	Self *ebb.Caller
	Now  func() time.Time
	// MinIdlePeriod is the shortest scale-to-zero period that is accepted.
	MinIdlePeriod time.Duration
}

// Options apply to every command.
type Options struct {
	// RequestID makes a retry safe: a command that repeats one gets the first reply, and does nothing.
	RequestID string
	// Fingerprint identifies what was asked, so that an ID reused for another request is caught.
	Fingerprint string
	// ValidateOnly runs every check and returns the would-be reply, but stores nothing.
	ValidateOnly bool
	// Via is kept in the command's operation, as ebb.Operation.Via.
	Via string
}

// Empty is the reply of a command that has nothing to say.
type Empty struct{}

var errValidated = errors.New("validated only")

// command runs fn in one transaction, under the options, if the caller may. The audit entry is part of it.
func command[T any](ctx context.Context, s *Service, a act, opt Options, fn func(*store.Tx) (T, error)) (reply T, err error) {
	if err := s.permit(ctx, a, opt); err != nil {
		return reply, err
	}
	if opt.RequestID != "" {
		opt.RequestID += " " + s.Caller(ctx).Name // so that nobody gets another's reply
	}
	err = s.Store.Write(ctx, func(tx *store.Tx) error {
		key := receiptName(opt.RequestID)
		if opt.RequestID != "" {
			receipt, found, err := store.Receipts.Find(tx, key)
			switch {
			case err != nil:
				return err
			case found && receipt.Fingerprint != opt.Fingerprint:
				return ebb.Invalid("request_id", "was used for a different request; use a new random one for each")
			case found:
				return json.Unmarshal(receipt.Reply, &reply)
			}
		}
		if reply, err = fn(tx); err != nil {
			return err
		}
		if opt.ValidateOnly {
			return errValidated
		}
		if err := s.audit(ctx, tx, a); err != nil || opt.RequestID == "" {
			return err
		}
		data, err := json.Marshal(reply)
		if err != nil {
			return err
		}
		return store.Receipts.Put(tx, key, store.Receipt{RequestID: opt.RequestID, Fingerprint: opt.Fingerprint, Reply: data, Time: s.Now()})
	})
	if errors.Is(err, errValidated) {
		err = nil
	}
	return reply, err
}

// receiptName hashes the ID, which may hold any character.
func receiptName(requestID string) ebb.Name {
	sum := sha256.Sum256([]byte(requestID))
	return ebb.Name(hex.EncodeToString(sum[:]))
}

// Get returns one document.
func Get[T any](ctx context.Context, s *Service, table store.Table[T], name ebb.Name) (T, error) {
	return view(ctx, s, name, func(tx *store.Tx) (T, error) { return table.Get(tx, name) })
}

// The sizes of a page of a list.
const (
	DefaultPageSize = 200
	MaxPageSize     = 1000
)

// Paging picks a page of a list.
type Paging struct {
	Size  int // zero means DefaultPageSize
	Token string
}

// Limit returns how many items the page holds at most.
func (p Paging) Limit() int { return min(cmp.Or(max(p.Size, 0), DefaultPageSize), MaxPageSize) }

// List returns a page of the documents whose names start with prefix.
func List[T any](ctx context.Context, s *Service, table store.Table[T], prefix ebb.Name, p Paging) (ebb.Page[T], error) {
	return view(ctx, s, prefix, func(tx *store.Tx) (ebb.Page[T], error) {
		return table.Page(tx, prefix, p.Token, p.Limit())
	})
}

// newName checks the ID that a caller chose, together with the resource's other rules.
func newName(kind *ebb.Kind, parent ebb.Name, id string, broken ebb.Violations) (ebb.Name, error) {
	broken.Check("name", kind.CheckID(id))
	return kind.Name(parent, id), broken.Err()
}

// randomNumber returns a decimal number of exactly this many digits.
func randomNumber(digits int) string {
	low := int64(1)
	for range digits - 1 {
		low *= 10
	}
	return strconv.FormatInt(low+rand.Int64N(8*low), 10)
}

func (s *Service) now() time.Time { return s.Now().UTC() }

func (s *Service) created() ebb.Times { return s.updated(ebb.Times{CreateTime: s.now()}) }

func (s *Service) updated(t ebb.Times) ebb.Times {
	t.UpdateTime = s.now()
	return t
}

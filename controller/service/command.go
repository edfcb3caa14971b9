package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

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

// changeCapacity is a command after which blocked deployments may have room.
func changeCapacity[T any](ctx context.Context, s *Service, a act, opt Options, fn func(*store.Tx) (T, error)) (T, error) {
	reply, err := command(ctx, s, a, opt, fn)
	if err == nil && !opt.ValidateOnly {
		s.Reconciler.CapacityChanged()
	}
	return reply, err
}

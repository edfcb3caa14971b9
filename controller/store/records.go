package store

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

var poolRecords = Table[json.RawMessage]{"pool_records", "record"}

// Records implements pool.Records.
type Records struct {
	Store *Store
	Log   *slog.Logger
}

// Load implements pool.Records.
func (r Records) Load(ctx context.Context, prefix string) ([]json.RawMessage, error) {
	return View(ctx, r.Store, func(tx *Tx) ([]json.RawMessage, error) { return poolRecords.List(tx, ebb.Name(prefix)) })
}

// Put implements pool.Records.
func (r Records) Put(ctx context.Context, name string, document json.RawMessage) error {
	return r.Store.Write(ctx, func(tx *Tx) error { return poolRecords.Put(tx, ebb.Name(name), document) })
}

// Delete implements pool.Records.
func (r Records) Delete(ctx context.Context, name string) error {
	return r.Store.Write(ctx, func(tx *Tx) error { return poolRecords.Delete(tx, ebb.Name(name)) })
}

// MayRemove implements pool.Records. It is a Write for the fence: to a deposed leader, all that its successor started looks stray.
func (r Records) MayRemove(ctx context.Context, seen ...ebb.Stray) (may bool, err error) {
	var news []ebb.Stray
	err = r.Store.Write(ctx, func(tx *Tx) error {
		restore, _, err := restores.Find(tx, latestRestore)
		if may = !restore.Pending(); err != nil || may {
			return err
		}
		for _, stray := range seen {
			err := strays.Create(tx, strayPrefix+ebb.Name(string(stray.Kind)+"/"+stray.ID), stray)
			if err == nil {
				news = append(news, stray)
			} else if ebb.CodeOf(err) != ebb.AlreadyExists {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	for _, stray := range news {
		r.Log.Warn("the restored backup does not know this; it stays until `ebb restore confirm`", string(stray.Kind), stray.ID, "where", stray.Where)
	}
	return may, nil
}

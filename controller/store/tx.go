package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Tx is one transaction.
type Tx struct {
	dialect   *dialect
	sql       *sql.Tx
	ctx       context.Context
	watchdog  *time.Timer // ends ctx when the database has been silent for too long; nil if there is no limit
	announces []ebb.Name
}

// step gives the database its full time again.
func (tx *Tx) step() {
	if tx.watchdog != nil {
		tx.watchdog.Reset(tx.dialect.silence)
	}
}

// rest stops the database's clock until the next step, as the time until then is ours.
func (tx *Tx) rest() {
	if tx.watchdog != nil {
		tx.watchdog.Stop()
	}
}

func (tx *Tx) failure(err error) error {
	if err != nil && tx.ctx.Err() != nil {
		return fmt.Errorf("%w: no answer in %s", ErrUnavailable, tx.dialect.silence)
	}
	return tx.dialect.explain(err)
}

// exec runs a statement, and returns how many rows it changed.
func (tx *Tx) exec(query string, args ...any) (int64, error) {
	tx.step()
	result, err := tx.sql.ExecContext(tx.ctx, query, args...)
	if err != nil {
		return 0, tx.failure(err)
	}
	return result.RowsAffected()
}

// each runs a query, and calls fn whenever it has scanned a row into columns.
func (tx *Tx) each(columns []any, fn func() error, query string, args ...any) error {
	tx.step()
	rows, err := tx.sql.QueryContext(tx.ctx, query, args...)
	if err != nil {
		return tx.failure(err)
	}
	defer rows.Close()
	for ; rows.Next(); tx.step() {
		if err := rows.Scan(columns...); err != nil {
			return tx.failure(err)
		}
		tx.rest()
		if err := fn(); err != nil {
			return err
		}
	}
	return tx.failure(rows.Err())
}

// one runs a query that has at most one row.
func (tx *Tx) one(columns []any, query string, args ...any) (found bool, err error) {
	err = tx.each(columns, func() error {
		found = true
		return nil
	}, query, args...)
	return found, err
}

// strings runs a query that has one column.
func (tx *Tx) strings(query string) (all []string, err error) {
	var value string
	err = tx.each([]any{&value}, func() error {
		all = append(all, value)
		return nil
	}, query)
	return all, err
}

package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Table holds documents of one type by name.
type Table[T any] struct {
	table string
	noun  string // for messages
}

// last sorts after every character that a name can hold.
const last = "\x7f"

// maxNameBytes is below the 2,704 that an entry of PostgreSQL's index may take.
const maxNameBytes = 2048

// Get returns a document, or an ebb.NotFound error.
func (t Table[T]) Get(tx *Tx, name ebb.Name) (T, error) {
	value, found, err := t.Find(tx, name)
	if err == nil && !found {
		err = ebb.Errorf(ebb.NotFound, "%s %s does not exist", t.noun, name)
	}
	return value, err
}

// Find is Get for a document that may well be missing.
func (t Table[T]) Find(tx *Tx, name ebb.Name) (value T, found bool, err error) {
	if !storable(string(name)) {
		return value, false, nil
	}
	var body []byte
	if found, err = tx.one([]any{&body}, "SELECT body FROM "+t.table+" WHERE name = $1", name); found && err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, found && err == nil, t.wrap("read", name, err)
}

// Create adds a document, or returns an ebb.AlreadyExists error.
func (t Table[T]) Create(tx *Tx, name ebb.Name, value T) error {
	if _, found, err := t.Find(tx, name); err != nil {
		return err
	} else if found {
		return ebb.Errorf(ebb.AlreadyExists, "%s %s already exists", t.noun, name)
	}
	return t.Put(tx, name, value)
}

// Put adds or replaces a document.
func (t Table[T]) Put(tx *Tx, name ebb.Name, value T) error {
	// SQLite would take these, and its backup could then not be restored into PostgreSQL.
	if len(name) > maxNameBytes || !storable(string(name)) {
		return ebb.Errorf(ebb.InvalidArgument, "%s %.80q: a name must be text of at most %d bytes", t.noun, name, maxNameBytes)
	}
	body, err := json.Marshal(value)
	if err == nil {
		_, err = tx.exec("INSERT INTO "+t.table+" (name, body) VALUES ($1, $2) "+
			"ON CONFLICT (name) DO UPDATE SET body = excluded.body", name, string(body))
	}
	return t.wrap("write", name, err)
}

// Update changes a document in place and returns it.
func (t Table[T]) Update(tx *Tx, name ebb.Name, change func(*T) error) (T, error) {
	value, err := t.Get(tx, name)
	if err != nil {
		return value, err
	}
	if err := change(&value); err != nil {
		return value, err
	}
	return value, t.Put(tx, name, value)
}

// Delete removes a document. A missing one is not an error.
func (t Table[T]) Delete(tx *Tx, name ebb.Name) error {
	_, err := tx.exec("DELETE FROM "+t.table+" WHERE name = $1", name)
	return t.wrap("delete", name, err)
}

// Remove is Delete that returns an ebb.NotFound error for a missing document.
func (t Table[T]) Remove(tx *Tx, name ebb.Name) error {
	if _, err := t.Get(tx, name); err != nil {
		return err
	}
	return t.Delete(tx, name)
}

// DeleteAll removes every document whose name starts with prefix.
func (t Table[T]) DeleteAll(tx *Tx, prefix ebb.Name) error {
	_, err := tx.exec("DELETE FROM "+t.table+" WHERE name >= $1 AND name < $2", prefix, prefix+last)
	return t.wrap("delete", prefix, err)
}

// List returns every document whose name starts with prefix, in order of name.
func (t Table[T]) List(tx *Tx, prefix ebb.Name) ([]T, error) {
	page, err := t.Page(tx, prefix, "", math.MaxInt32)
	return page.Items, err
}

// Names returns the name of every document, without reading any.
func (t Table[T]) Names(tx *Tx) (names []ebb.Name, err error) {
	var name ebb.Name
	err = tx.each([]any{&name}, func() error {
		names = append(names, name)
		return nil
	}, "SELECT name FROM "+t.table)
	return names, t.wrap("list", "", err)
}

// Page is List in parts. The token is empty for the first part.
func (t Table[T]) Page(tx *Tx, prefix ebb.Name, token string, size int) (ebb.Page[T], error) {
	return t.page(tx, prefix, token, size, int64(size)+1, func(T) bool { return true })
}

// PageWhere is Page of the documents that keep accepts. A token is a name, and so never that of any other.
func (t Table[T]) PageWhere(tx *Tx, token string, size int, keep func(T) bool) (ebb.Page[T], error) {
	return t.page(tx, "", token, size, math.MaxInt32, keep)
}

func (t Table[T]) page(tx *Tx, prefix ebb.Name, token string, size int, rows int64, keep func(T) bool) (page ebb.Page[T], err error) {
	if !storable(token) {
		return page, ebb.Invalid("page_token", "is not the next_page_token of a page")
	}
	var name string
	var body sql.RawBytes
	page.Items = []T{}
	// Without the cast, SQLite compiles the query a second time once it knows the limit.
	query := "SELECT name, body FROM " + t.table + " WHERE name >= $1 AND name < $2 ORDER BY name LIMIT CAST($3 AS BIGINT)"
	err = tx.each([]any{&name, &body}, func() error {
		var value T
		if err := json.Unmarshal(body, &value); err != nil || !keep(value) {
			return err
		}
		if len(page.Items) < size {
			page.Items = append(page.Items, value)
		} else if page.NextPageToken == "" {
			page.NextPageToken = name[len(prefix):]
		}
		return nil
	}, query, prefix+ebb.Name(token), prefix+last, rows)
	return page, t.wrap("list", prefix, err)
}

// storable reports whether PostgreSQL takes s as text.
func storable(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

func (t Table[T]) wrap(step string, name ebb.Name, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s %s: %w", step, t.noun, name, err)
}

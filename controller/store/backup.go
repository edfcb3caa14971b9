package store

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// A backup is gzipped lines of JSON: a header, an entry for each document, and an entry that counts them.
const (
	backupFormat = "ebb-backup"
	maxLineBytes = 256 << 20
)

type header struct {
	Format  string    `json:"format"`
	Version int64     `json:"version"` // of the tables
	Time    time.Time `json:"time"`
}

type entry struct {
	Table string          `json:"table,omitempty"`
	Name  string          `json:"name,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"`
	Count *int            `json:"count,omitempty"`
}

// Summary describes a backup.
type Summary struct {
	Time      time.Time
	Documents int
}

// Backup streams every table of documents to w, as of one moment. It holds up no writer.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	return s.Read(ctx, func(tx *Tx) error { return tx.backup(ctx, w) })
}

func (tx *Tx) backup(ctx context.Context, w io.Writer) error {
	head := header{Format: backupFormat, Time: time.Now().UTC()}
	if _, err := tx.one([]any{&head.Version}, "SELECT MAX(version_id) FROM goose_db_version"); err != nil {
		return fmt.Errorf("read the version of Ebb's tables: %w", err)
	}
	if err := checkVersion(head.Version); err != nil {
		return fmt.Errorf("the database: %w", err)
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // the level is valid
	lines, count := json.NewEncoder(zipped), 0
	if err := lines.Encode(head); err != nil {
		return err
	}
	err := tx.eachDocument(func(e entry) error {
		count++
		return errors.Join(ctx.Err(), lines.Encode(e))
	})
	if err != nil {
		return err
	}
	tx.rest()
	return errors.Join(lines.Encode(entry{Count: &count}), zipped.Close(), buffered.Flush())
}

// eachDocument asks the database which tables it has, so that none can be forgotten. A Body lasts only until fn returns.
func (tx *Tx) eachDocument(fn func(entry) error) error {
	tables, err := tx.strings(tx.dialect.tables)
	for _, table := range tables {
		var name string
		var body sql.RawBytes
		visit := func() error { return fn(entry{Table: table, Name: name, Body: []byte(body)}) }
		if err := tx.each([]any{&name, &body}, visit, "SELECT name, body FROM "+table+" ORDER BY name"); err != nil {
			return err
		}
	}
	return err
}

// keepBackup writes a backup into a folder, under a name that says why, and returns its path.
func (tx *Tx) keepBackup(ctx context.Context, folder, why string) (string, error) {
	path := filepath.Join(folder, why+"-"+time.Now().UTC().Format("20060102T150405.000Z")+".jsonl.gz")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	return path, SaveBackup(path, func(w io.Writer) error { return tx.backup(ctx, w) })
}

// SaveBackup puts what write writes in a file that only its owner can read. The file appears whole or not at all,
// and replaces nothing but an empty file or another backup.
func SaveBackup(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isBackup(path)) {
		return fmt.Errorf("%s exists and is not a backup; choose another name", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // it does nothing once the file is in place
	if err := write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func isBackup(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = openBackup(file)
	return err == nil
}

// CheckBackup reads a backup to its end, and fails unless it is whole.
func CheckBackup(r io.Reader) error {
	b, err := openBackup(r)
	if err == nil {
		_, err = b.each(func(entry) error { return nil })
	}
	return err
}

type backupReader struct {
	header
	lines *bufio.Scanner
}

// openBackup also takes a backup that has been unzipped, or saved by an editor.
func openBackup(r io.Reader) (*backupReader, error) {
	text := bufio.NewReader(r)
	if magic, err := text.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, damaged(err)
		}
		text = bufio.NewReader(unzipped)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	b := new(backupReader)
	line, err := text.ReadSlice('\n') // which gives up on a foreign file after one buffer
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, damaged(err)
	}
	if json.Unmarshal(bytes.TrimPrefix(line, []byte("\uFEFF")), &b.header) != nil || b.Format != backupFormat || b.Version < 1 {
		return nil, ebb.Errorf(ebb.InvalidArgument, "it is not a backup that `ebb backup` wrote")
	}
	b.lines = bufio.NewScanner(text)
	b.lines.Buffer(nil, maxLineBytes)
	b.lines.Split(splitLongLines())
	return b, nil
}

// splitLongLines is bufio.ScanLines, but does not search a line again from its start each time that more of it arrives.
func splitLongLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func (b *backupReader) each(fn func(entry) error) (Summary, error) {
	summary, ended := Summary{Time: b.Time}, false
	for n := 2; b.lines.Scan(); n++ {
		var e entry
		switch err := json.Unmarshal(b.lines.Bytes(), &e); {
		case len(bytes.TrimSpace(b.lines.Bytes())) == 0:
		case err != nil || ended || e.Count == nil && e.Body == nil:
			return summary, damaged(fmt.Errorf("line %d is not a document", n))
		case e.Count != nil && *e.Count != summary.Documents:
			return summary, damaged(fmt.Errorf("it has %d documents, and should have %d", summary.Documents, *e.Count))
		case e.Count != nil:
			ended = true
		default:
			if err := fn(e); err != nil {
				return summary, err
			}
			summary.Documents++
		}
	}
	if err := b.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return summary, damaged(fmt.Errorf("a line is longer than the limit of %d MiB", maxLineBytes>>20))
	} else if err != nil {
		return summary, damaged(err)
	} else if !ended {
		return summary, damaged(errors.New("its last line is missing"))
	}
	return summary, nil
}

func damaged(cause error) error {
	return ebb.Errorf(ebb.InvalidArgument, "the backup is cut short or damaged: %v", cause)
}

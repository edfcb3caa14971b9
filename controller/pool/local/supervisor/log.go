package supervisor

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// LogMegabytes is the size at which a log is rotated. One older file is kept.
	LogMegabytes = 10
	// TailBytes bounds the end of a log that is returned, however long the lines are.
	TailBytes = 1 << 20
)

// log keeps the job's output unless logging is off.
type log struct {
	folder Folder
	file   *lumberjack.Logger
}

func newLog(f Folder) log {
	return log{f, &lumberjack.Logger{Filename: f.Path(logFile), MaxSize: LogMegabytes, MaxBackups: 1}}
}

// Write never fails: a full disk should cost log lines, not block the model server.
func (l log) Write(p []byte) (int, error) {
	if !l.folder.has(quietFile) {
		_, _ = l.file.Write(p)
	}
	return len(p), nil
}

// Tail returns the last lines of the job's output.
func (f Folder) Tail(lines int) (ebb.LogTail, error) {
	for {
		files := f.logFiles()
		tail, err := tailOf(files, lines)
		if slices.Equal(files, f.logFiles()) { // or else a rotation may have hidden a whole file
			return tail, err
		}
	}
}

// logFiles returns the newest first. Rotated files carry a time in their name, which sorts them before the current one.
func (f Folder) logFiles() (paths []string) {
	entries, _ := os.ReadDir(string(f)) // a missing folder has no log
	for _, entry := range slices.Backward(entries) {
		if filepath.Ext(entry.Name()) == ".log" {
			paths = append(paths, f.Path(entry.Name()))
		}
	}
	return paths
}

// tailOf stamps each line with its file and where in that it starts, which a rotation leaves as they are.
func tailOf(files []string, lines int) (ebb.LogTail, error) {
	var text []byte
	var parts []logPart
	for _, path := range files {
		older, err := readEnd(path, int64(TailBytes-len(text)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		text, parts = slices.Concat(older.text, text), slices.Insert(parts, 0, older)
	}
	tail, before := LastLines(text, lines), uint64(0)
	for i := range tail {
		for len(parts) > 1 && tail[i].Stamp >= before+uint64(len(parts[0].text)) {
			before, parts = before+uint64(len(parts[0].text)), parts[1:]
		}
		tail[i].Stamp += parts[0].stamp - before
	}
	return tail, nil
}

// LastLines splits the end of a log, which may start or stop in the middle of a character. A line's stamp is its offset.
func LastLines(text []byte, lines int) (tail ebb.LogTail) {
	for len(text) > 0 && len(tail) < lines {
		text = bytes.TrimSuffix(text, []byte("\n"))
		start := bytes.LastIndexByte(text, '\n') + 1
		tail = append(tail, ebb.LogLine{Stamp: uint64(start), Text: strings.ToValidUTF8(string(text[start:]), "\uFFFD")})
		text = text[:start]
	}
	slices.Reverse(tail)
	return tail
}

// logPart is the end of one file.
type logPart struct {
	text  []byte
	stamp uint64 // of its first byte
}

func readEnd(path string, limit int64) (logPart, error) {
	file, err := os.Open(path)
	if err != nil {
		return logPart{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return logPart{}, err
	}
	// An inode is used again once its file is deleted, so the time of birth counts too.
	identity := sha256.Sum256(fmt.Append(nil, info.Sys().(*syscall.Stat_t).Ino, birthTime(file, info)))
	start := max(info.Size()-limit, 0)
	text, err := io.ReadAll(io.NewSectionReader(file, start, limit))
	return logPart{text, binary.BigEndian.Uint64(identity[:]) + uint64(start)}, err
}

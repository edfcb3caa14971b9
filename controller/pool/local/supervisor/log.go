package supervisor

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/natefinch/lumberjack.v2"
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

// Tail returns the last lines of the job's output, oldest first.
func (f Folder) Tail(lines int) ([]string, error) {
	entries, _ := os.ReadDir(string(f)) // a missing folder has no log
	var text []byte
	// Rotated files carry a time in their name, which sorts them before the current one.
	for _, entry := range slices.Backward(entries) {
		if filepath.Ext(entry.Name()) != ".log" {
			continue
		}
		older, err := readEnd(f.Path(entry.Name()), int64(TailBytes-len(text)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		text = append(older, text...)
	}
	return LastLines(text, lines), nil
}

// LastLines splits the end of a log, which may start or stop in the middle of a character.
func LastLines(text []byte, lines int) []string {
	if len(text) == 0 {
		return nil
	}
	all := strings.Split(strings.TrimSuffix(strings.ToValidUTF8(string(text), "\uFFFD"), "\n"), "\n")
	return all[max(len(all)-lines, 0):]
}

func readEnd(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, max(info.Size()-limit, 0), limit))
}

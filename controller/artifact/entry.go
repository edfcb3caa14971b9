package artifact

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// What is in an entry's folder.
const (
	recordFile = "entry.json"
	filesDir   = "files"
	partsDir   = "parts"
)

// maxPins bounds a record. A version whose pin is dropped only has its source listed again.
const maxPins = 256

// entryName matches what the cache has made, evicted entries included. It deletes nothing else.
var entryName = regexp.MustCompile(`^[0-9a-f]{32}(\.evicted-\w+)?$`)

// entry is one listing's files, or as much of them as has been downloaded.
type entry struct {
	record
	dir      string
	lastUsed time.Time // kept as the time of dir
	complete bool      // a download has succeeded
	download *download // nil unless one runs
}

// record is what is saved of an entry.
type record struct {
	Listing listing `json:"listing"`
	Pins    []pin   `json:"pins,omitempty"` // none until it is complete
}

// pin ties a model version to the files that it first got on this host.
type pin struct {
	Version string `json:"version"`
	URI     string `json:"uri"`
}

func (e *entry) path() string {
	if e.Listing.Single {
		return filepath.Join(e.dir, filesDir, e.Listing.Files[0].Name)
	}
	return filepath.Join(e.dir, filesDir)
}

// intact reports whether the entry was completed, and nobody has since deleted or cut short a file.
func (e *entry) intact() bool {
	return e.complete && e.download == nil && !slices.ContainsFunc(e.Listing.Files, func(f file) bool { return !f.isIn(e.dir) })
}

func (e *entry) save() error {
	data, err := json.Marshal(e.record)
	if err == nil {
		err = os.MkdirAll(e.dir, 0o700)
	}
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(e.dir, recordFile), data, 0o600, renameio.WithTempDir(e.dir))
}

// load reads the entries that are on the disk, and deletes what a crash left of others.
func (c *Cache) load() error {
	found, err := os.ReadDir(c.cfg.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, item := range found {
		name := entryName.FindStringSubmatch(item.Name())
		if name == nil {
			continue
		}
		e := &entry{dir: filepath.Join(c.cfg.Dir, item.Name())}
		if info, err := item.Info(); err == nil {
			e.lastUsed = info.ModTime()
		}
		data, readErr := os.ReadFile(filepath.Join(e.dir, recordFile))
		switch {
		case readErr != nil && !errors.Is(readErr, fs.ErrNotExist):
			return readErr
		case name[1] == "" && json.Unmarshal(data, &e.record) == nil && len(e.Listing.Files) > 0:
			c.entries[item.Name()], e.complete = e, len(e.Pins) > 0
		default:
			err = errors.Join(err, RemoveAll(e.dir))
		}
	}
	return err
}

// makeRoom evicts the entries that were used longest ago until size more bytes fit, or else evicts none.
// It returns folders for the caller to delete once it has let go of c.mu, because that can take seconds.
func (c *Cache) makeRoom(size int64) (trash []string, err error) {
	var disk unix.Statfs_t
	if err := errors.Join(os.MkdirAll(c.cfg.Dir, 0o700), unix.Statfs(c.cfg.Dir, &disk)); err != nil {
		return nil, err
	}
	limit, free := c.cfg.MaxBytes, int64(disk.Bavail*uint64(disk.Bsize))
	if limit == 0 {
		limit = int64(disk.Blocks*uint64(disk.Bsize)) / 2
	}
	if size > limit {
		return nil, hopeless("it takes %s, and the host's artifact cache holds %s", bytesText(size), bytesText(limit))
	}

	room, held := limit, slices.Collect(maps.Values(c.holds))
	var idle []*entry
	for _, e := range c.entries {
		if room -= e.Listing.size(); e.download != nil {
			free -= e.Listing.size() - e.download.fetched.Load()
		} else if !slices.Contains(held, e) {
			idle = append(idle, e)
		}
	}
	slices.SortFunc(idle, func(x, y *entry) int { return x.lastUsed.Compare(y.lastUsed) })
	evict := 0
	for room = min(room, free); room < size; evict++ {
		if evict == len(idle) {
			return nil, fmt.Errorf("it takes %s, and the host's artifact cache and disk have room for %s beside what is in use",
				bytesText(size), bytesText(max(room, 0)))
		}
		room += idle[evict].Listing.size()
	}
	for _, e := range idle[:evict] {
		gone := e.dir + ".evicted-" + rand.Text()
		if err := os.Rename(e.dir, gone); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return trash, err
		}
		delete(c.entries, filepath.Base(e.dir))
		trash = append(trash, gone)
	}
	return trash, nil
}

func bytesText(n int64) string {
	return units.CustomSize("%.4g %s", float64(n), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB"})
}

// Package artifact downloads models' files from buckets and Hugging Face into a bounded cache on the host.
//
// It calls no service, and looks for no credentials, until it is asked for an artifact that it does not have.
package artifact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const progressPeriod = 2 * time.Second

// Config sets up a Cache.
type Config struct {
	Dir       string // made when it is first needed; no other Cache may use it
	MaxBytes  int64  // zero is half of the disk that Dir is on
	PieceSize int64  // bytes fetched by one request; zero is 64 MiB
	Hub       Hub
}

// Cache keeps artifacts for as long as there is room, and always while they are held. It is safe for concurrent use.
type Cache struct {
	cfg Config

	mu      sync.Mutex        // guards these and the entries themselves
	entries map[string]*entry // by the digest of their listing
	holds   map[string]*entry // by holder
}

// Open takes over what an earlier Cache left. Call Hold for all that is still in use before the first Acquire.
func Open(cfg Config) (c *Cache, err error) {
	if cfg.MaxBytes < 0 || cfg.PieceSize < 0 {
		return nil, errors.New("the artifact cache's size must not be negative")
	}
	if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
		return nil, err
	}
	c = &Cache{cfg: cfg, entries: map[string]*entry{}, holds: map[string]*entry{}}
	if err := c.load(); err != nil {
		return nil, fmt.Errorf("open the artifact cache: %w", err)
	}
	return c, nil
}

// Request asks for an artifact.
type Request struct {
	Holder   string
	Version  ebb.Name // of the model. It keeps getting the files that it first got, without a call to their source.
	Artifact ebb.Artifact
	Key      ebb.Credential
	// Progress is told, in words, how far a download is.
	Progress func(string)
}

// Acquire returns the path of an artifact's read-only copy. The holder keeps it in the cache until Release, which is
// needed after an error too. Callers share one download, which pauses when the last of them has left.
func (c *Cache) Acquire(ctx context.Context, r Request) (string, error) {
	wanted := pin{string(r.Version), r.Artifact.URI}
	if path, ok := c.pinned(r.Holder, wanted); ok {
		return path, nil
	}
	r.Progress("downloading " + r.Artifact.URI)
	e, err := c.fetch(ctx, r)
	if err == nil {
		err = c.pin(e, wanted)
	}
	if err != nil {
		return "", fmt.Errorf("cannot download %s: %w", r.Artifact.URI, err)
	}
	return e.path(), nil
}

func (c *Cache) pinned(holder string, wanted pin) (string, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if slices.Contains(e.Pins, wanted) && e.intact() {
			c.holds[holder] = e
			return e.path(), true
		}
	}
	return "", false
}

func (c *Cache) pin(e *entry, p pin) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(e.Pins, p) {
		return nil
	}
	e.Pins = append(e.Pins[max(len(e.Pins)+1-maxPins, 0):], p)
	return e.save()
}

func (c *Cache) fetch(ctx context.Context, r Request) (*entry, error) {
	from, err := open(ctx, r.Artifact, r.Key, c.cfg)
	if err != nil {
		return nil, err
	}
	l, err := survey(ctx, from, r.Artifact)
	if err := errors.Join(err, from.Close()); err != nil {
		return nil, err
	}
	for {
		e, d, err := c.join(r, l)
		if d == nil {
			return e, err
		}
		// One that was being paused just as this caller joined is started again.
		if err := c.await(ctx, d, r); !errors.Is(err, context.Canceled) || ctx.Err() != nil {
			return e, err
		}
	}
}

// join holds a listing's entry, and returns the download that completes it, if it needs one.
func (c *Cache) join(r Request, l listing) (_ *entry, _ *download, err error) {
	var trash []string
	c.mu.Lock()
	defer func() {
		c.mu.Unlock()
		for _, dir := range trash {
			_ = RemoveAll(dir) // the next Open tries again
		}
	}()

	digest := l.digest(r.Artifact, r.Key.Secret)
	e := c.entries[digest]
	if e == nil {
		if trash, err = c.makeRoom(l.size()); err != nil {
			return nil, nil, err
		}
		e = &entry{dir: filepath.Join(c.cfg.Dir, digest), record: record{Listing: l}, lastUsed: time.Now()}
		c.entries[digest] = e
	}
	if c.holds[r.Holder] = e; e.intact() {
		return e, nil, nil
	}
	if e.download == nil {
		if err := e.save(); err != nil {
			return nil, nil, err
		}
		e.download = c.start(e, r, l)
	}
	e.download.waiters++
	return e, e.download, nil
}

func (c *Cache) start(e *entry, r Request, l listing) *download {
	ctx, cancel := context.WithCancel(context.Background())
	d := &download{cfg: c.cfg, artifact: r.Artifact, key: r.Key, listing: l, dir: e.dir, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer cancel()
		if d.err = d.run(ctx); d.err != nil && ctx.Err() != nil {
			d.err = ctx.Err()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		e.download, e.complete = nil, e.complete || d.err == nil
		close(d.done)
	}()
	return d
}

func (c *Cache) await(ctx context.Context, d *download, r Request) error {
	for tick := time.Tick(progressPeriod); ctx.Err() == nil; {
		r.Progress(fmt.Sprintf("downloading %s: %s of %s", r.Artifact.URI, bytesText(d.fetched.Load()), bytesText(d.listing.size())))
		select {
		case <-d.done:
			return d.err
		case <-ctx.Done():
		case <-tick:
		}
	}
	c.mu.Lock()
	d.waiters--
	last := d.waiters == 0
	c.mu.Unlock()
	if last {
		d.cancel()
		<-d.done // so that nothing is written once every Acquire has returned
	}
	return ctx.Err()
}

// Hold renews the hold of a holder to which an earlier Cache gave a path.
func (c *Cache) Hold(holder, path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.path() == path {
			c.holds[holder] = e
		}
	}
}

// Release ends a hold, if there is one.
func (c *Cache) Release(holder string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.holds[holder]; e != nil {
		delete(c.holds, holder)
		e.lastUsed = time.Now()
		_ = os.Chtimes(e.dir, e.lastUsed, e.lastUsed) // only the order of eviction depends on it
	}
}

// URIs returns the sources of the complete artifacts, in order.
func (c *Cache) URIs() (uris []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		for _, p := range e.Pins {
			uris = append(uris, p.URI)
		}
	}
	slices.Sort(uris)
	return slices.Compact(uris)
}

package service

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/follow"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// MaxFollowed is how many replicas one caller follows. It bounds the work of a read, and the length of a cursor.
const MaxFollowed = 50

const (
	// The pause between reads doubles while nothing is written.
	minLogPause, maxLogPause = 100 * time.Millisecond, time.Second
	logReadTimeout           = 5 * time.Second
)

// LogQuery says which lines FollowLogs returns.
type LogQuery struct {
	Cursor  string        // from the previous batch; empty starts at the last Lines of each replica
	Lines   int           // zero means DefaultLogLines
	Replica string        // the start of an ID; empty means all
	Wait    time.Duration // for something new
}

// FollowLogs returns what a deployment's replicas have written since the cursor, as soon as there is any.
func (s *Service) FollowLogs(ctx context.Context, deployment ebb.Name, q LogQuery) (ebb.LogBatch, error) {
	at, err := parseLogCursor(q.Cursor)
	if err != nil {
		return ebb.LogBatch{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, q.Wait)
	defer cancel()
	for pause := minLogPause; ; pause = min(2*pause, maxLogPause) {
		// A read that has begun is finished, so that a controller which shuts down still answers with a cursor.
		batch, err := s.readLogs(context.WithoutCancel(ctx), deployment, q, &at)
		if err != nil || q.Cursor == "" || len(batch.Items) > 0 || batch.Failure != nil {
			return batch, err
		}
		if !wakeup.Sleep(waiting, pause) {
			return batch, nil
		}
	}
}

// readLogs reads each replica's log once, and moves the cursor on.
func (s *Service) readLogs(ctx context.Context, deployment ebb.Name, q LogQuery, at *logCursor) (batch ebb.LogBatch, err error) {
	var d ebb.Deployment
	replicas, err := view(ctx, s, deployment, func(tx *store.Tx) (_ []ebb.Replica, err error) {
		if d, err = store.Deployments.Get(tx, deployment); err != nil {
			return nil, err
		}
		return store.Replicas.List(tx, deployment+"/")
	})
	if err != nil {
		return batch, err
	}
	replicas = slices.DeleteFunc(replicas, func(r ebb.Replica) bool { return !strings.HasPrefix(r.ID, q.Replica) })
	slices.SortStableFunc(replicas, func(a, b ebb.Replica) int { return a.CreateTime.Compare(b.CreateTime) })
	batch.Omitted = max(len(replicas)-MaxFollowed, 0)
	replicas = replicas[:len(replicas)-batch.Omitted]

	news, places := make([]ebb.LogNews, len(replicas)), make([]logPlace, len(replicas))
	var reads sync.WaitGroup
	for i, r := range replicas {
		reads.Go(func() { news[i], places[i] = s.readLog(ctx, r.ID, q, at.places[r.ID]) })
	}
	reads.Wait()
	batch.Items = slices.DeleteFunc(news, func(n ebb.LogNews) bool { return len(n.Lines) == 0 && n.Problem == "" })

	before := at.places
	at.places = map[string]logPlace{}
	for i, r := range replicas {
		at.places[r.ID] = places[i]
		delete(before, r.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		batch.Items = append(batch.Items, ebb.LogNews{ReplicaLog: ebb.ReplicaLog{Replica: id, Lines: []string{}}, Ended: true})
	}
	if f := d.Status.LastFailure; f != nil && f.Time.UnixNano() != at.failure {
		if at.failure = f.Time.UnixNano(); q.Cursor != "" {
			batch.Failure = f
		}
	}
	batch.Cursor = at.String()
	return batch, nil
}

func (s *Service) readLog(ctx context.Context, id string, q LogQuery, at logPlace) (ebb.LogNews, logPlace) {
	ctx, cancel := context.WithTimeout(ctx, logReadTimeout)
	defer cancel()
	tail := func(lines int) (ebb.LogTail, error) { return s.Pool.Logs(ctx, id, lines) }

	news := ebb.LogNews{ReplicaLog: ebb.ReplicaLog{Replica: id}}
	var err error
	if q.Cursor == "" {
		news.Lines, at.Mark, err = follow.Last(tail, cmp.Or(q.Lines, DefaultLogLines))
	} else {
		news.Lines, at.Mark, news.Gap, err = follow.Since(tail, at.Mark)
	}
	if err != nil && !at.Failing {
		news.Lines, news.Problem = []string{}, err.Error()
	}
	at.Failing = err != nil
	return news, at
}

// logCursor is how far a caller has read. As text it is the failure's time, and then each replica's ID and place.
type logCursor struct {
	failure int64 // the time of the last one that was reported
	places  map[string]logPlace
}

type logPlace struct {
	Mark    follow.Mark
	Failing bool // the caller has been told that the log cannot be read
}

func (c logCursor) String() string {
	parts := []string{strconv.FormatInt(c.failure, 36)}
	for _, id := range slices.Sorted(maps.Keys(c.places)) {
		place, _ := binary.Append(nil, binary.BigEndian, c.places[id]) // its size is fixed, so this cannot fail
		parts = append(parts, id+"."+base64.RawURLEncoding.EncodeToString(place))
	}
	return strings.Join(parts, "~")
}

func parseLogCursor(text string) (c logCursor, err error) {
	if text == "" {
		return c, nil
	}
	invalid := ebb.Invalid("cursor", "is not one that this call returned; leave it out to start again")
	parts := strings.SplitN(text, "~", MaxFollowed+1)
	if c.failure, err = strconv.ParseInt(parts[0], 36, 64); err != nil {
		return c, invalid
	}
	c.places = map[string]logPlace{}
	for _, part := range parts[1:] {
		var place logPlace
		id, encoded, _ := strings.Cut(part, ".")
		data, err := base64.RawURLEncoding.DecodeString(encoded)
		if _, short := binary.Decode(data, binary.BigEndian, &place); err != nil || short != nil {
			return c, invalid
		}
		c.places[id] = place
	}
	return c, nil
}

package reconcile_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// watchedLogs counts the reads of a pool's logs, and fails those of one replica.
type watchedLogs struct {
	pool.Pool
	reads  atomic.Int64
	broken string
}

func (p *watchedLogs) Logs(ctx context.Context, id string, lines int) (ebb.LogTail, error) {
	if p.reads.Add(1); id == p.broken {
		return nil, errors.New("its host does not answer")
	}
	return p.Pool.Logs(ctx, id, lines)
}

func TestFollowingQuietLogsIsCheapAndOutlastsAHostThatIsAway(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(2, 2))))
		logs := &watchedLogs{Pool: w.Pool}
		w.Pool = logs
		batch := looptest.Must(w.FollowLogs(t.Context(), d, service.LogQuery{}))(w)
		next := func() []ebb.LogNews {
			batch = looptest.Must(w.FollowLogs(t.Context(), d, service.LogQuery{Cursor: batch.Cursor, Wait: time.Minute}))(w)
			return batch.Items
		}
		if len(batch.Items) != 2 || len(next()) != 0 || logs.reads.Load() > 2*66 {
			t.Fatalf("a quiet minute took %d reads, and gave %+v", logs.reads.Load(), batch)
		}

		logs.broken = ids(w.Running(d))[0]
		if news := next(); len(news) != 1 || news[0].Problem != "its host does not answer" || len(next()) != 0 {
			t.Errorf("the problem should be told once: %+v, then %+v", news, batch.Items)
		}
		if logs.broken = ""; len(next()) != 0 {
			t.Errorf("lines came again: %+v", batch.Items)
		}

		for _, cursor := range []string{"?", "0~a", "0~a.AAAA", batch.Cursor + strings.Repeat("~"+strings.Split(batch.Cursor, "~")[1], service.MaxFollowed)} {
			_, err := w.FollowLogs(t.Context(), d, service.LogQuery{Cursor: cursor})
			wantFailure(t, err, ebb.InvalidArgument, "cursor")
		}
	})
}

func TestOnlySoManyReplicasAreFollowedAtOnce(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(service.MaxFollowed+2, service.MaxFollowed+2))))
		if all := looptest.Must(w.FollowLogs(t.Context(), d, service.LogQuery{}))(w); len(all.Items) != service.MaxFollowed || all.Omitted != 2 {
			t.Errorf("%d are followed and %d left out", len(all.Items), all.Omitted)
		}
		newest := ids(w.Running(d))[service.MaxFollowed+1]
		if one := looptest.Must(w.FollowLogs(t.Context(), d, service.LogQuery{Replica: newest[:8]}))(w); len(one.Items) != 1 || one.Items[0].Replica != newest {
			t.Errorf("asked for %s, got %+v", newest, one)
		}
	})
}

package reconcile_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	tick   = scaling.DefaultTick
	window = scaling.DefaultWindow
	start  = looptest.StartTime
	day    = 24 * time.Hour
)

var noOptions service.Options

func bounds(low, high int) ebb.Scaling {
	return ebb.Scaling{MinReplicaCount: &low, MaxReplicaCount: high}
}

func scaled(s ebb.Scaling) ebb.DeployedModel {
	return ebb.DeployedModel{Settings: ebb.Settings{Scaling: s}}
}

// sleepy scales to zero after ten idle minutes.
func sleepy(high int) ebb.Scaling {
	s := bounds(0, high)
	s.ScaleToZero = &ebb.ScaleToZero{MinScaleupPeriod: ebb.Duration(5 * time.Minute), IdleScaledownPeriod: ebb.Duration(10 * time.Minute)}
	return s
}

func wantFailure(t *testing.T, err error, code ebb.Code, parts ...string) {
	t.Helper()
	if ebb.CodeOf(err) != code {
		t.Fatalf("got error %v with code %q, want %s", err, ebb.CodeOf(err), code)
	}
	rigtest.Contains(t, err.Error(), parts...)
}

func wantStatus(t *testing.T, w *looptest.World, d ebb.Name, status int) {
	t.Helper()
	if reply := w.Predict(d); reply.Code != status {
		t.Errorf("a prediction got %d %s, want %d", reply.Code, reply.Body, status)
	}
}

// slowReplies makes replicas that start from now on take this long over each request.
func slowReplies(w *looptest.World, took time.Duration) {
	w.Fake.Set(func(f *pooltest.Fake) {
		f.Handler = func(pool.Spec) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				select {
				case <-time.After(took):
					_, _ = io.WriteString(rw, `{"predictions": []}`)
				case <-r.Context().Done():
				}
			})
		}
	})
}

func decisions(t *testing.T, w *looptest.World, d ebb.Name) []ebb.Decision {
	t.Helper()
	return looptest.Must(service.List(t.Context(), w.Service, store.Decisions, d+"/", service.Paging{Size: store.KeptDecisions}))(w).Items
}

func lastDecision(t *testing.T, w *looptest.World, d ebb.Name) ebb.Decision {
	t.Helper()
	all := decisions(t, w, d)
	return all[len(all)-1]
}

func ids(places []pooltest.Place) (ids []string) {
	for _, p := range places {
		ids = append(ids, p.Spec.ID)
	}
	return ids
}

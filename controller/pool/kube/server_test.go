package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// onePod is an API server with the Pod of replica "a". other gets the calls that neither list, watch nor delete.
type onePod struct {
	*core.Pod
	place   ebb.Cluster
	down    atomic.Bool
	deleted chan struct{}
	other   http.HandlerFunc
}

func servePod(t *testing.T, spec pool.Spec) *onePod {
	t.Helper()
	s := &onePod{Pod: build(t, spec), deleted: make(chan struct{})}
	s.APIVersion, s.Kind, s.ResourceVersion, s.Spec.NodeName = "v1", "Pod", "1", "node"
	s.Status = core.PodStatus{Conditions: []core.PodCondition{{Type: core.PodReady, Status: core.ConditionTrue}}}
	s.place = serveAPI(t, s.serve)
	return s
}

func (s *onePod) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	pod, _ := json.Marshal(s.Pod) // a broken one fails the test later
	switch {
	case s.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case strings.HasSuffix(r.URL.Path, "/events"):
		<-r.Context().Done()
	case r.Method == http.MethodDelete:
		close(s.deleted)
	case !strings.HasSuffix(r.URL.Path, "/pods"):
		s.other(w, r)
	case r.FormValue("watch") == "":
		_, _ = fmt.Fprintf(w, `{"kind": "PodList", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, "items": [%s]}`, pod)
	default:
		select {
		case <-s.deleted:
			_, _ = fmt.Fprintf(w, `{"type": "DELETED", "object": %s}`, pod)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case <-r.Context().Done():
		}
	}
}

func (s *onePod) record() ebb.Replica { return ebb.Replica{ID: "a", Cluster: &s.place} }

func TestPodThatWasReadyServesWhileItsClusterIsDown(t *testing.T) {
	t.Parallel()
	s := servePod(t, order(ebb.MachineSpec{}, nil))
	s.down.Store(true)
	gone := ebb.Replica{ID: "gone", Cluster: &s.place, PodAddress: "[fd00::7]:8080"}
	p := openOn(t, s.record(), gone)
	if got := p.find("gone").feed.Status(); got.Phase != pool.Ready || got.Address != gone.PodAddress || got.Witness != "[fd00::7]:28471" {
		t.Errorf("the one that was ready is %+v", got)
	}
	if got := p.find("a").feed.Status(); got.Phase != pool.Unhealthy {
		t.Errorf("the one that was not ready is %+v", got)
	}
	s.down.Store(false)
	pooltest.Await(t, p, "gone", pool.Exited)
}

func TestStrayPodThatIsFoundLateIsReportedAndStaysUntilTheRestoreIsConfirmed(t *testing.T) {
	t.Parallel()
	s, records := servePod(t, order(ebb.MachineSpec{}, nil)), new(pooltest.Records)
	records.Restore(new(pooltest.Records))
	s.down.Store(true)
	p := openWith(t, Config{Pools: []ebb.Pool{{Kubernetes: &ebb.KubernetesPool{Cluster: s.place}}}, Records: records})
	s.down.Store(false)
	rigtest.Eventually(t, func() error {
		if spared := records.Spared(); !slices.Equal(spared, []string{"replica a"}) {
			return fmt.Errorf("the strays are %q", spared)
		}
		return nil
	})
	select {
	case <-s.deleted:
		t.Fatal("it was deleted unconfirmed")
	default:
	}

	records.Confirm()
	rigtest.Eventually(t, func() error {
		if ids, _ := p.List(t.Context()); len(ids) > 0 {
			return fmt.Errorf("%q holds a place", ids)
		}
		return nil
	})
}

func TestPodThatWasLeftWithoutItsSecretIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	s := servePod(t, order(ebb.MachineSpec{}, nil))
	s.Spec.NodeName, s.Spec.SchedulingGates, s.Status = "", []core.PodSchedulingGate{{Name: secretGate}}, core.PodStatus{}
	s.CreationTimestamp = meta.Now()
	if status := openOn(t, s.record()).find("a").feed.Status(); status.Phase != pool.Exited || status.Hopeless || status.Refused {
		t.Errorf("got %+v", status)
	}
}

func TestLinesThatRepeatAreToldApartByTheirTime(t *testing.T) {
	t.Parallel()
	s := servePod(t, order(ebb.MachineSpec{}, nil))
	s.other = func(w http.ResponseWriter, r *http.Request) {
		for n, text := range []string{" ok ", " ok ", ""} {
			if r.FormValue("timestamps") == "true" {
				fmt.Fprintf(w, "1970-01-01T00:00:00.%09dZ ", n+1)
			}
			fmt.Fprintln(w, text)
		}
	}
	got := rigtest.Must(openOn(t, s.record()).Logs(t.Context(), "a", 10))(t)
	if want := (ebb.LogTail{{Stamp: 1, Text: " ok "}, {Stamp: 2, Text: " ok "}, {Stamp: 3}}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLongLogKeepsItsNewestLines(t *testing.T) {
	t.Parallel()
	s, line := servePod(t, order(ebb.MachineSpec{}, nil)), func(n int) string { return fmt.Sprintf("%0299d", n) }
	s.other = func(w http.ResponseWriter, r *http.Request) {
		var text []byte
		for n := range 10_000 {
			text = append(text, line(n)+"\n"...)
		}
		if limit, err := strconv.Atoi(r.FormValue("limitBytes")); err == nil {
			text = text[:limit] // as the kubelet does
		}
		_, _ = w.Write(text)
	}
	p := openOn(t, s.record())
	lines := rigtest.Must(p.Logs(t.Context(), "a", 10_000))(t).Lines()
	if want := 1<<20/300 + 1; len(lines) != want || lines[want-1] != line(9999) || lines[1] != line(10_001-want) {
		t.Errorf("got %d lines, up to %s", len(lines), strings.TrimLeft(lines[len(lines)-1], "0"))
	}
	s.down.Store(true)
	if _, err := p.Logs(t.Context(), "a", 1); ebb.CodeOf(err) != ebb.Unavailable {
		t.Errorf("a cluster that is down gave %v", err)
	}
}

func TestLogsThatHangDoNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	s, asked := servePod(t, order(ebb.MachineSpec{}, nil)), make(chan struct{}, maxCalls)
	s.other = func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
	}
	p, ended := openOn(t, s.record()), make(chan error, maxCalls)
	for range maxCalls {
		go func() {
			_, err := p.Logs(t.Context(), "a", 1)
			ended <- err
		}()
		<-asked
	}
	if rigtest.Must(p.Stop(t.Context(), "a", 0))(t); len(ended) > 0 {
		t.Errorf("it waited for a log, which ended with %v", <-ended)
	}
}

func TestDeadlineIsBroughtForwardThoughTheFirstTryFails(t *testing.T) {
	t.Parallel()
	s := servePod(t, order(ebb.MachineSpec{}, func(spec *pool.Spec, _ *ebb.KubernetesPool) { spec.Deadline = time.Now().Add(time.Hour) }))
	s.Status.StartTime = &meta.Time{Time: time.Now().Add(10 * time.Minute)}
	var patches atomic.Int32
	s.other = func(w http.ResponseWriter, _ *http.Request) {
		if patches.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	openOn(t, s.record())
	rigtest.Eventually(t, func() error {
		if n := patches.Load(); n < 2 {
			return fmt.Errorf("it tried %d times", n)
		}
		return nil
	})
}

func TestOnlyADenialThatLastsMakesAPoolUnfit(t *testing.T) {
	forbid := func(resource, why string) error {
		return apierrors.NewForbidden(core.Resource(resource), "ebb-i-a", errors.New(why))
	}
	for err, never := range map[error]bool{
		forbid("pods", "status unknown for quota: gpus, resources: pods"):                                           false,
		forbid("pods", `error looking up service account models/default: serviceaccount "default" not found`):       false,
		forbid("pods", "not yet ready to handle request"):                                                           false,
		forbid("secrets", "exceeded quota: few, requested: count/secrets=1"):                                        false,
		forbid("pods", `error looking up service account models/misspelled: serviceaccount "misspelled" not found`): true,
		apierrors.NewRequestEntityTooLargeError("limit is 3145728"):                                                 true,
		apierrors.NewTooManyRequests("try again later", 1):                                                          false,
	} {
		if got := refusal(err); pool.IsUnfit(got) != never || strings.Contains(got.Error(), "ebb-i-a") {
			t.Errorf("%v gave %#v", err, got)
		}
	}
}

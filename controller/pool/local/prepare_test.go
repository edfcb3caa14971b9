package local_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const repo = "hf://owner/repo"

// openWithHub returns a host whose cache has room for one copy of the repository.
func openWithHub(t *testing.T) (*host, *artifacttest.Store) {
	t.Helper()
	store, dir := artifacttest.Start(t, map[string]string{"w": "weights"}), filepath.Join(t.TempDir(), "cache")
	t.Cleanup(func() {
		if err := artifact.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return openWith(t, local.Config{Artifacts: artifact.Config{Dir: dir, MaxBytes: 10, Hub: artifact.Hub{Endpoint: store.URL, Token: artifacttest.Token}}}), store
}

// reading is a replica that logs where its artifact is, and the file "w" in it.
func reading(id, uri string) pool.Spec {
	spec := pooltest.Spec(id, worker(`echo "<$AIP_STORAGE_URI>"; cat "$AIP_STORAGE_URI/w"; touch up; exec sleep 1000`))
	spec.Version.ArtifactURI = uri
	return spec
}

func TestDownloadShowsInTheStatusAndOutlastsARestartAndANeighboursStop(t *testing.T) {
	t.Parallel()
	h, store := openWithHub(t)
	arrived, resume := store.Stall("w")
	h.must(h.Launch(t.Context(), reading("a", repo)))
	<-arrived
	h.must(h.Launch(t.Context(), reading("b", repo)))
	if status := rigtest.Must(h.Stop(t.Context(), "b", time.Hour))(t); !strings.Contains(status.Message, "stopped before") || status.Hopeless {
		t.Errorf("a replica that was stopped while it downloaded has status %+v", status)
	}

	h.reopen()
	<-arrived
	pooltest.Await(t, h, "b", pool.Exited)
	rigtest.Eventually(t, func() error {
		if s := h.status("a"); s.Phase != pool.Starting || s.Message != "downloading "+repo+": 0 B of 7 B" || !s.ImageTime.IsZero() {
			return fmt.Errorf("its status is %+v", s)
		}
		return nil
	})
	if _, warm := h.Snapshot(t.Context()).Has(reading("c", repo)); warm {
		t.Error("half an artifact counts as present")
	}

	resumed := time.Now()
	resume()
	if status := pooltest.Await(t, h, "a", pool.Ready); status.ImageTime.Before(resumed) || status.HostTime.After(resumed) {
		t.Errorf("the download is not timed: %+v", status)
	}
	h.awaitLog("weights")
	if _, warm := h.Snapshot(t.Context()).Has(reading("c", repo)); !warm {
		t.Error("the artifact does not count as present")
	}
}

func TestDeadlineEndsAReplicaThatIsStillDownloading(t *testing.T) {
	t.Parallel()
	h, store := openWithHub(t)
	store.Stall("w")
	spec := reading("a", repo)
	spec.Deadline = time.Now().Add(50 * time.Millisecond)
	h.must(h.Launch(t.Context(), spec))
	rigtest.Contains(t, pooltest.Await(t, h, "a", pool.Exited).Message, "deadline")
}

func TestMissingArtifactIsHopelessEvenAfterARestart(t *testing.T) {
	t.Parallel()
	h, _ := openWithHub(t)
	h.must(h.Launch(t.Context(), reading("a", repo+"@absent")))
	for range 2 {
		if status := pooltest.Await(t, h, "a", pool.Exited); !status.Hopeless || !strings.Contains(status.Message, "cannot download "+repo+"@absent") {
			t.Errorf("got %+v", status)
		}
		h.reopen()
	}
}

func TestAdoptedReplicaKeepsItsArtifactUntilItIsReleased(t *testing.T) {
	t.Parallel()
	h, store := openWithHub(t)
	h.starts(reading("old", repo))
	h.reopen()
	store.Put("w", "retrained")
	next := reading("a", repo)
	next.Version.Name = "models/m@2"
	h.must(h.Launch(t.Context(), next))
	if status := pooltest.Await(t, h, "a", pool.Exited); status.Hopeless || !strings.Contains(status.Message, "beside what is in use") {
		t.Errorf("got %+v", status)
	}
	h.remove("a")
	h.remove("old")
	h.starts(next)
	h.awaitLog("retrained")
}

func TestPoolsOwnSourceAndPassThroughDownloadNothing(t *testing.T) {
	t.Parallel()
	h, store := openWithHub(t)
	nfs := t.TempDir()
	for want, options := range map[string]ebb.ArtifactOptions{
		nfs:  {PoolURIs: map[string]string{ebb.BuiltInPool: "file://" + nfs}},
		repo: {PassThrough: true},
	} {
		spec := reading("a", repo)
		spec.Version.Container.Artifact = &options
		h.starts(spec)
		h.awaitLog("<" + want + ">")
		h.remove("a")
	}
	if n := store.Requests(); n != 0 {
		t.Errorf("the hub got %d requests", n)
	}
}

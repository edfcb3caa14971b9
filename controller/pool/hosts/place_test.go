package hosts_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func withCPUs(n float64) func(*machine) {
	return func(m *machine) { m.local.Reserve, m.local.Capacity = true, local.Resources{VCPUs: n, MemoryGB: 64} }
}

func TestRacingLaunchesFillEveryHostAndNoMore(t *testing.T) {
	t.Parallel()
	f := open(t)
	f.join("large", withCPUs(3))
	f.join("small", withCPUs(1))
	errs := make([]error, 6)
	var launches sync.WaitGroup
	for i := range errs {
		s := spec(t, fmt.Sprint("r", i))
		launches.Go(func() { errs[i] = f.Launch(t.Context(), s) })
	}
	launches.Wait()
	if large, small := f.host("large").Replicas, f.host("small").Replicas; len(large) != 3 || len(small) != 1 {
		t.Errorf("the hosts have %v and %v; errors: %v", large, small, errs)
	}
	wantFull(t, errors.Join(errs...), `host "large": 3 vCPUs`, `host "small": 1 vCPUs`)

	sized := func(name string) pool.Spec {
		return spec(t, "big", func(s *pool.Spec) { s.Machine = ebb.MachineSpec{MachineType: name}.Machine() })
	}
	wantFull(t, f.Launch(t.Context(), sized("e2-standard-2"))) // one host could take it, later
	if err := f.Launch(t.Context(), sized("e2-standard-4")); !pool.IsUnfit(err) {
		t.Errorf("got %v, want it unfit", err)
	}
}

func TestHostThatHasTheWeightsIsPreferred(t *testing.T) {
	t.Parallel()
	f, hub := open(t), artifacttest.Start(t, map[string]string{"w": "weights"})
	withHub := func(m *machine) {
		m.local.Artifacts = artifact.Config{Dir: filepath.Join(m.cfg.Dir, "cache"), Hub: artifact.Hub{Endpoint: hub.URL, Token: artifacttest.Token}}
	}
	withWeights := func(s *pool.Spec) { s.Version.ArtifactURI = "hf://owner/repo" }
	f.join("warm", withHub)
	f.run("a", withWeights)
	f.join("cold", withHub)
	rigtest.Eventually(t, func() error {
		if h := f.host("warm"); len(h.Artifacts) == 0 {
			return fmt.Errorf("the weights are not reported: %+v", h)
		}
		return nil
	})
	f.run("b", withWeights)
	f.run("c")
	if warm, cold := f.host("warm").Replicas, f.host("cold").Replicas; !slices.Equal(warm, []string{"a", "b"}) || !slices.Equal(cold, []string{"c"}) {
		t.Errorf("the warm host has %v, and the cold one %v", warm, cold)
	}
}

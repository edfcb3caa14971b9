package reconcile_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func setQuota(t *testing.T, w *looptest.World, q ebb.Quota) {
	t.Helper()
	name := ebb.QuotaName(looptest.Here.Project())
	_, err := w.CreateQuota(t.Context(), name, q, noOptions)
	if ebb.CodeOf(err) == ebb.AlreadyExists {
		_, err = w.UpdateQuota(t.Context(), name, q, noOptions)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func addPool(t *testing.T, w *looptest.World, id string, p ebb.Pool) {
	t.Helper()
	looptest.Must(w.CreatePool(t.Context(), "", id, p, noOptions))(w)
}

func l4s(n int) ebb.Quota { return ebb.Quota{GPUs: map[string]int{"NVIDIA_L4": n}} }

func on(machine string, s ebb.Scaling) ebb.DeployedModel {
	d := scaled(s)
	d.MachineSpec = &ebb.MachineSpec{MachineType: machine}
	return d
}

func requiring(n int, s ebb.Scaling) ebb.Scaling {
	s.RequiredReplicaCount = n
	return s
}

func TestPartialDeploySucceedsSaysWhyAndCarriesOn(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		setQuota(t, w, l4s(2))
		d := w.Succeed(w.Submit(on("g2-standard-4", requiring(2, bounds(3, 3)))))
		w.Pass(2 * time.Hour) // far past the deadline
		const want = `2 of 3 replicas ready; quota NVIDIA_L4 in project "ml" is 2. Raise ebb_quota or lower min_replica_count.`
		if got := w.Get(d); got.State != ebb.Deployed || got.Status.Message != want {
			t.Errorf("got %+v", got)
		}
		if got := decisions(t, w, d); len(got) != 2 || got[1].Limit != ebb.LimitQuota {
			t.Errorf("the decisions are %+v", got)
		}

		setQuota(t, w, l4s(3))
		w.Pass(start) // and no back-off
		w.Expect(d, 3, 3)
		if message := w.Get(d).Status.Message; message != "" {
			t.Errorf("the message is still %q", message)
		}
	})
}

func TestWithoutARequiredCountAShortDeployFailsAndFreesWhatItTook(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		setQuota(t, w, l4s(2))
		wantFailure(t, w.Await(w.Submit(on("g2-standard-4", bounds(3, 3)))), ebb.ResourceExhausted, "2 of 3 replicas ready", "quota NVIDIA_L4")
		if places := w.Fake.Places(); len(places) > 0 {
			t.Errorf("still there: %+v", places)
		}
		w.Expect(w.Succeed(w.Submit(on("g2-standard-4", bounds(2, 2)))), 2, 2)
	})
}

func TestChangesCanBePartialTooAndAFailedOneLeavesThePreviousSettings(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, ebb.BuiltInPool, ebb.Pool{MaxReplicas: 3})
		d := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		original := ids(w.Running(d))

		wantFailure(t, w.Await(w.Change(d, "scaling", ebb.Settings{Scaling: bounds(5, 5)})), ebb.ResourceExhausted,
			"3 of 5 replicas ready", `pool "local": it is full`, "previous settings stay in force")
		if got := w.Get(d); got.Scaling.Max() != 1 || got.Status.Message != "" || !slices.Equal(ids(w.Running(d)), original) {
			t.Errorf("got %+v with replicas %v", got, ids(w.Running(d)))
		}

		w.Succeed(w.Change(d, "scaling", ebb.Settings{Scaling: requiring(3, bounds(5, 5))}))
		w.Expect(d, 3, 5)
		rigtest.Contains(t, w.Get(d).Status.Message, "3 of 5 replicas ready", "it is full")
	})
}

func TestQuotaCountsWhatRunsAndNotTheMaxima(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		setQuota(t, w, l4s(4))
		a, b := w.Succeed(w.Submit(on("g2-standard-4", bounds(1, 4)))), w.Succeed(w.Submit(on("g2-standard-4", bounds(2, 2))))
		w.SetCPU(100)
		w.Pass(window)
		w.Expect(a, 2, 4)
		rigtest.Contains(t, w.Get(a).Status.Message, "2 of 4 replicas ready; quota NVIDIA_L4", "lower max_replica_count")

		w.Succeed(looptest.Must(w.Undeploy(t.Context(), b, noOptions))(w))
		w.Pass(start)
		w.Expect(a, 4, 4)
	})
}

func TestQuotaCountsVCPUsAndEachGPUTypeAndPreemptibleApart(t *testing.T) {
	a100 := map[string]int{"nvidia-tesla-a100": 5}
	spot, flex := ebb.Resources{Spot: true}, ebb.Resources{FlexStart: &ebb.FlexStart{MaxRuntimeDuration: ebb.Duration(day)}}
	for name, c := range map[string]struct {
		quota ebb.Quota
		kind  ebb.Resources
		want  int // replicas of 24 vCPUs and 2 GPUs, out of 4
	}{
		"vCPUs":                     {ebb.Quota{VCPUs: new(95.0)}, ebb.Resources{}, 3},
		"GPUs":                      {ebb.Quota{GPUs: a100}, ebb.Resources{}, 2},
		"another GPU type":          {l4s(0), ebb.Resources{}, 4},
		"regular under preemptible": {ebb.Quota{PreemptibleGPUs: a100, PreemptibleVCPUs: new(0.0)}, ebb.Resources{}, 4},
		"spot":                      {ebb.Quota{VCPUs: new(0.0), PreemptibleGPUs: a100}, spot, 2},
		"flex-start":                {ebb.Quota{GPUs: a100, PreemptibleVCPUs: new(24.0)}, flex, 1},
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				setQuota(t, w, c.quota)
				d := on("a2-highgpu-2g", requiring(1, bounds(4, 4)))
				d.Spot, d.FlexStart = c.kind.Spot, c.kind.FlexStart
				w.Expect(w.Succeed(w.Submit(d)), c.want, 4)
			})
		})
	}
}

func TestDrainingReplicaStillHoldsItsQuota(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		setQuota(t, w, l4s(1))
		slowReplies(w, 5*time.Minute)
		old := w.Succeed(w.Submit(on("g2-standard-4", bounds(1, 1))))
		go wantStatus(t, w, old, http.StatusOK)
		w.Pass(0)
		looptest.Must(w.Undeploy(t.Context(), old, noOptions))(w)

		begin := time.Now()
		w.Succeed(w.Submit(on("g2-standard-4", bounds(1, 1))))
		if took := time.Since(begin); took != 5*time.Minute+start {
			t.Errorf("the next deploy took %s", took)
		}
	})
}

func TestRacingDeploymentsNeverExceedTheQuota(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		setQuota(t, w, l4s(7))
		d := on("g2-standard-4", requiring(1, bounds(2, 2)))
		d.Model = w.Version("serves")
		endpoint := w.NewEndpoint()
		for range 20 {
			go func() {
				if _, err := w.Deploy(t.Context(), endpoint, d, 0, noOptions); err != nil {
					t.Error(err)
				}
			}()
		}
		w.Pass(time.Minute)
		if n := w.Fake.Launches(); n != 7 {
			t.Errorf("%d launches", n)
		}
	})
}

func TestFullPoolSpillsToTheNextAndScaleDownLeavesThatFirst(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, "first", ebb.Pool{MaxReplicas: 2})
		addPool(t, w, "second", ebb.Pool{})
		s := sleepy(5)
		s.InitialReplicaCount = 5
		m := scaled(s)
		m.Pools = []string{"first", "second"}
		d := w.Succeed(w.Submit(m))
		count := func(id string) int {
			return len(slices.DeleteFunc(w.Running(d), func(p pooltest.Place) bool { return p.Spec.Pool != id }))
		}
		w.Pass(time.Hour)
		wantStatus(t, w, d, http.StatusTooManyRequests)
		w.Pass(start)
		w.Expect(d, 5, 5)
		if got := lastDecision(t, w, d); count("first") != 2 || got.Limit != ebb.LimitCapacity || got.Reason != `pool "first": it is full at max_replicas = 2` {
			t.Errorf("%d in the first pool, after the decision %+v", count("first"), got)
		}
		w.Pass(window)
		if count("first") != 1 || count("second") != 0 {
			t.Errorf("left running: %+v", w.Running(d))
		}

		_, err := w.DeletePool(t.Context(), "pools/second", noOptions)
		wantFailure(t, err, ebb.FailedPrecondition, "is used by", string(d))
	})
}

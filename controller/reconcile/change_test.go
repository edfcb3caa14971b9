package reconcile_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestOnlyMaskedFieldsChangeAndNothingRestarts(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		spec := looptest.Must(w.CreateSpec(t.Context(), looptest.Here, "s", ebb.AutoscalingSpec{Scaling: bounds(3, 0)}, noOptions))(w)
		d := w.Succeed(w.Submit(ebb.DeployedModel{Settings: ebb.Settings{DisplayName: "kept", AutoscalingSpec: spec.Revision}}))
		looptest.Must(w.DeleteSpec(t.Context(), spec.Name, noOptions))(w)
		looptest.Must(w.DeleteModel(t.Context(), w.Get(d).Model.Base(), noOptions))(w)

		patch := ebb.Settings{DisplayName: "ignored", DisableContainerLogging: true, Scaling: bounds(2, 9)}
		w.Succeed(w.Change(d, "disable_container_logging", patch))
		if got := w.Get(d); got.AutoscalingSpec != spec.Revision || w.Running(d)[0].Spec.Logging {
			t.Errorf("got %+v", got)
		}
		w.Succeed(w.Change(d, "scaling.min_replica_count", patch))
		got := w.Get(d)
		if got.DisplayName != "kept" || got.Scaling.Min() != 2 || got.Scaling.Max() != 3 || w.Fake.Launches() != 3 {
			t.Errorf("got %+v after %d launches", got, w.Fake.Launches())
		}
		if got.AutoscalingSpec != ebb.SyntheticRevision(bounds(2, 3)) {
			t.Errorf("the revision is still %s, so Terraform would see no drift", got.AutoscalingSpec)
		}
	})
}

func TestWhatCannotChangeInPlaceIsRefused(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		automatic := scaled(bounds(1, 0))
		automatic.Automatic = true
		d := w.Succeed(w.Submit(automatic))
		if got := w.Get(d).Scaling.Max(); got != ebb.MaxReplicas {
			t.Errorf("automatic resources with no maximum have %d", got)
		}
		w.Succeed(w.Change(d, "scaling.min_replica_count,scaling.max_replica_count", ebb.Settings{Scaling: bounds(2, 4)}))
		w.Expect(d, 2, 2)

		patch := ebb.Settings{Scaling: ebb.Scaling{Metrics: []ebb.Metric{{Name: ebb.MetricCPU}}}}
		for mask, says := range map[string]string{
			"":                                "update_mask: is required",
			"machine_spec.machine_type":       "machine_spec cannot change in place",
			"automatic_resources":             "cannot change in place",
			"flex_start.max_runtime_duration": "flex_start cannot change in place",
			"scaling.metrics":                 "only a minimum and a maximum",
			"minimum":                         "is not one of",
		} {
			_, err := w.UpdateDeployment(t.Context(), d, patch, ebb.ParseMask(mask), 0, noOptions)
			wantFailure(t, err, ebb.InvalidArgument, says)
		}
	})
}

func TestChangesNeedTheDeployedStateAndRunOneAtATime(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		deploy := w.Submit(scaled(sleepy(1)))
		d := deploy.Target
		change := func(s ebb.Scaling) (ebb.Operation, error) {
			return w.UpdateDeployment(t.Context(), d, ebb.Settings{Scaling: s}, ebb.Mask{"scaling"}, 0, noOptions)
		}
		_, err := change(sleepy(2))
		wantFailure(t, err, ebb.FailedPrecondition, "is DEPLOYING")

		w.Succeed(deploy)
		w.Fake.SetPhase(w.Running(d)[0].Spec.ID, pool.Unhealthy, "status 500")
		w.Succeed(looptest.Must(change(sleepy(2)))(w))
		w.Pass(time.Hour)
		w.Succeed(looptest.Must(change(sleepy(3)))(w))
		w.Expect(d, 0, 0) // a change at zero wakes nothing

		first := looptest.Must(change(bounds(2, 2)))(w)
		_, err = change(bounds(3, 3))
		wantFailure(t, err, ebb.FailedPrecondition, "already being changed", string(first.Name))
		w.Pass(time.Second)
		looptest.Must(w.CancelOperation(t.Context(), first.Name, noOptions))(w)
		wantFailure(t, w.Await(first), ebb.Cancelled)
		w.Expect(d, 0, 0)
	})
}

func TestScaleToZeroNeedsADedicatedEndpointAndAllOrNoneOfItsTraffic(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		ctx, zero := t.Context(), scaled(sleepy(1))
		zero.Model = w.Version("serves")
		shared := looptest.Must(w.CreateEndpoint(ctx, looptest.Here, "", ebb.Endpoint{Shared: true}, noOptions))(w)
		_, err := w.Deploy(ctx, shared.Name, zero, 0, noOptions)
		wantFailure(t, err, ebb.FailedPrecondition, "only a dedicated endpoint can scale to zero")

		a := w.Succeed(w.Submit(zero))
		endpoint := a.Parent()
		b := w.Succeed(w.SubmitTo(endpoint, scaled(bounds(1, 1))))
		_, err = w.UpdateEndpoint(ctx, endpoint, ebb.Endpoint{Shared: true}, noOptions)
		wantFailure(t, err, ebb.FailedPrecondition, "only a dedicated endpoint")

		halves := ebb.TrafficSplit{Targets: []ebb.Share{{DeployedModel: a, Percent: 50}, {DeployedModel: b, Percent: 50}}}
		_, err = w.SetTrafficSplit(ctx, endpoint, halves, noOptions)
		wantFailure(t, err, ebb.FailedPrecondition, "must have 0% or 100%")

		w.Succeed(w.Change(a, "scaling", ebb.Settings{Scaling: bounds(1, 1)}))
		looptest.Must(w.SetTrafficSplit(ctx, endpoint, halves, noOptions))(w)
		_, err = w.UpdateDeployment(ctx, b, zero.Settings, ebb.Mask{"scaling"}, 0, noOptions)
		wantFailure(t, err, ebb.FailedPrecondition, "must have 0% or 100%")
	})
}

func TestLoweringTheMinimumToZeroKeepsABusyDeploymentUp(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(2, 2))))
		w.Pass(time.Hour)
		wantStatus(t, w, d, http.StatusOK)
		w.Succeed(w.Change(d, "scaling", ebb.Settings{Scaling: sleepy(2)}))
		w.Expect(d, 1, 1)
		w.Pass(10 * time.Minute)
		w.Expect(d, 0, 0)
	})
}

func TestOldOperationsArePrunedAndRunningOnesAreNot(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		old := w.Submit(scaled(bounds(1, 1)))
		w.Succeed(old)
		w.Jump(service.OperationLifetime + time.Minute)
		running := w.Submit(scaled(bounds(1, 1)))
		if err := w.Prune(t.Context()); err != nil {
			t.Fatal(err)
		}
		left := looptest.Must(service.List(t.Context(), w.Service, store.Operations, "", service.Paging{}))(w).Items
		if len(left) != 1 || !slices.ContainsFunc(left, func(op ebb.Operation) bool { return op.Name == running.Name }) {
			t.Errorf("left: %+v", left)
		}
	})
}

package kube

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// These are what the lab's one healthy node cannot be made to do.
func TestStatusOfAPodWhoseNodeIsInTrouble(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	disrupt := func(v *sighting, reason string) {
		v.pod.Status.Conditions = append(v.pod.Status.Conditions, core.PodCondition{Type: core.DisruptionTarget, Status: core.ConditionTrue, Reason: reason})
	}
	for name, c := range map[string]struct {
		change func(*sighting)
		want   pool.Status
	}{
		"the node is silent": {
			func(v *sighting) { v.pod.Status.Conditions[0].Status = core.ConditionFalse },
			pool.Status{Phase: pool.Unhealthy, Message: "its node, or another container in its Pod, is not ready"},
		},
		"the node shuts down": {
			func(v *sighting) {
				disrupt(v, core.PodReasonTerminationByKubelet)
				v.doomed, v.settled = true, true
			},
			pool.Status{Phase: pool.Ready, Leaving: "its Pod is being evicted: TerminationByKubelet", LeaveBy: now},
		},
		"an eviction is only planned": {func(v *sighting) { disrupt(v, "EvictionByEvictionAPI") }, pool.Status{Phase: pool.Ready}},
		"a deletion leaves little time": {
			func(v *sighting) {
				v.pod.DeletionTimestamp, v.pod.DeletionGracePeriodSeconds = &meta.Time{Time: now.Add(20 * time.Second)}, new(int64(20))
			},
			pool.Status{Phase: pool.Ready, Leaving: "its Pod is being deleted", LeaveBy: now.Add(5 * time.Second)},
		},
		"the node is short of disk": {
			func(v *sighting) {
				v.pod.Status = core.PodStatus{Phase: core.PodFailed, Reason: "Evicted", Message: "low on ephemeral-storage"}
			},
			pool.Status{Phase: pool.Exited, Message: "its node ended it (Evicted): low on ephemeral-storage"},
		},
		"the node has restarted": {
			func(v *sighting) {
				v.pod.Status.ContainerStatuses[0].State.Terminated = &core.ContainerStateTerminated{Reason: "ContainerStatusUnknown", ExitCode: 137}
			},
			pool.Status{Phase: pool.Exited, Message: "its node lost its container, as happens when a node restarts"},
		},
		"the node has lost a layer of the image": {
			func(v *sighting) {
				v.pod.Status.ContainerStatuses[0].State.Waiting = &core.ContainerStateWaiting{Reason: "ErrImagePull", Message: "content digest sha256:0c: not found"}
			},
			pool.Status{Phase: pool.Ready},
		},
		"the node has no GPU after all": {
			func(v *sighting) {
				v.pod.Status = core.PodStatus{Phase: core.PodFailed, Reason: "UnexpectedAdmissionError", Message: "no healthy devices"}
			},
			pool.Status{Phase: pool.Exited, Message: "its node ended it (UnexpectedAdmissionError): no healthy devices", Refused: true},
		},
	} {
		v := sighting{terms: terms{Drain: ebb.Duration(2 * time.Minute), Grace: ebb.Duration(30 * time.Second)}, pod: &core.Pod{
			Spec: core.PodSpec{NodeName: "node"},
			Status: core.PodStatus{
				PodIP: "fd00::7", Conditions: []core.PodCondition{{Type: core.PodReady, Status: core.ConditionTrue}},
				ContainerStatuses: []core.ContainerStatus{{Name: serverContainer, Ready: true}},
			},
		}}
		var got pool.Status
		v.update(&got, now)
		c.change(&v)
		v.update(&got, now)
		c.want.Address, c.want.Witness = "[fd00::7]:0", "[fd00::7]:28471"
		if diff := cmp.Diff(c.want, got, cmpopts.IgnoreFields(got, "HostTime", "ReadyTime", "ExitTime")); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

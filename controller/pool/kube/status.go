package kube

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
)

const maxMessage = 600 // characters

// sighting is all that a replica's status is worked out from.
type sighting struct {
	pod      *core.Pod
	terms    terms
	warnings warnings
	launched bool // it was this Pool that made the Pod
	stopping bool // it was this Pool that deleted the Pod
	doomed   bool // its node has begun to end the server
	settled  bool // and an eviction would have been heard of by now
	live     bool // changes are seen as they happen, so they need not be timed by the Pod's whole seconds
}

// update brings a status up to date.
func (v *sighting) update(s *pool.Status, now time.Time) {
	stamp := func(t *time.Time, written time.Time) {
		if t.IsZero() {
			if *t = written; v.live || written.IsZero() {
				*t = now
			}
		}
	}
	pod, server := v.pod, stateOf(v.pod, serverContainer)
	if pod.Spec.NodeName != "" {
		stamp(&s.HostTime, condition(pod, core.PodScheduled).LastTransitionTime.Time)
	}
	if ip := pod.Status.PodIP; ip != "" {
		s.Address, s.Witness = net.JoinHostPort(ip, strconv.Itoa(v.terms.Port)), witnessAt(ip)
	}
	if running := server.State.Running; running != nil {
		stamp(&s.ImageTime, running.StartedAt.Time)
	}
	if s.Leaving == "" && !v.stopping {
		s.Leaving, s.LeaveBy = v.leaving(now)
	}

	ready := condition(pod, core.PodReady)
	switch end := v.ending(now); {
	case end.why != "":
		s.Phase, s.Message, s.Hopeless, s.Refused = pool.Exited, end.why, end.hopeless, end.refused
		stamp(&s.ExitTime, end.time)
	case ready.Status == core.ConditionTrue && s.Address != "":
		s.Phase, s.Message = pool.Ready, ""
		stamp(&s.ReadyTime, ready.LastTransitionTime.Time)
	case s.ReadyTime.IsZero():
		s.Phase, s.Message = pool.Starting, v.waitingFor()
	case server.Ready:
		s.Phase, s.Message = pool.Unhealthy, "its node, or another container in its Pod, is not ready"
	default:
		s.Phase, s.Message = pool.Unhealthy, cmp.Or(v.warnings.health, "it fails its health probe")
	}
	s.Message = fmt.Sprintf("%.*s", maxMessage, s.Message)
}

func witnessAt(ip string) string { return net.JoinHostPort(ip, strconv.Itoa(sidecar.WitnessPort)) }

func condition(pod *core.Pod, kind core.PodConditionType) core.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c core.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return core.PodCondition{}
}

func containers(pod *core.Pod) []core.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func stateOf(pod *core.Pod, container string) core.ContainerStatus {
	for _, c := range containers(pod) {
		if c.Name == container {
			return c
		}
	}
	return core.ContainerStatus{}
}

// leaving says why the Pod is being taken away, if it is, and until when it may serve. Half of the time for which
// SIGTERM is held back goes to starting its replacement, and half to its last requests.
func (v *sighting) leaving(now time.Time) (why string, by time.Time) {
	if c := condition(v.pod, core.DisruptionTarget); c.Status == core.ConditionTrue {
		why = "its Pod is being evicted: " + cmp.Or(c.Message, c.Reason)
		if c.Reason == core.PodReasonTerminationByKubelet {
			return why, now // the node is shutting down or short of something, and sets its own time
		}
	}
	deleted, grace := v.pod.DeletionTimestamp, v.pod.DeletionGracePeriodSeconds
	if deleted == nil || grace == nil {
		return "", time.Time{} // a planned eviction may yet be called off
	}
	total := time.Duration(*grace) * time.Second
	hold := min(v.terms.Drain.Std(), max(total-v.terms.Grace.Std(), total/2))
	return cmp.Or(why, "its Pod is being deleted"), deleted.Add(hold/2 - total)
}

// ending is why a replica is over. The zero value says that it is not.
type ending struct {
	why               string
	time              time.Time
	hopeless, refused bool
}

func (v *sighting) ending(now time.Time) ending {
	status := v.pod.Status
	server, fetch := stateOf(v.pod, serverContainer).State.Terminated, stateOf(v.pod, fetchContainer).State.Terminated
	eviction, _ := v.leaving(now)
	over := server != nil || (v.doomed && v.settled && eviction == "") || status.Phase == core.PodFailed || status.Phase == core.PodSucceeded
	var end ending
	if server != nil {
		end.time = server.FinishedAt.Time
	}
	switch {
	case status.Reason == "DeadlineExceeded", over && !v.terms.Deadline.IsZero() && !now.Before(v.terms.Deadline):
		end.why = supervisor.ErrDeadline.Error()
	case over && v.stopping:
		end.why = "it was stopped"
	case over && status.Reason != "":
		// A node that has run nothing of it has turned it away, for want of a GPU for instance.
		end.why, end.refused = fmt.Sprintf("its node ended it (%s): %s", status.Reason, status.Message), status.Reason != "Evicted" && !v.began()
	case over && v.pod.DeletionTimestamp != nil:
		end.why = "its Pod was deleted"
	case fetch != nil && fetch.ExitCode != 0:
		end.why, end.hopeless = v.fetchFailure(fetch), fetch.ExitCode == sidecar.ExitHopeless
	case over && v.doomed:
		end.why = "its node ended it: " + cmp.Or(v.warnings.liveness, v.warnings.health, "it failed its liveness or startup probe")
	case server != nil:
		end.why, end.hopeless = v.serverFailure(server)
	case over:
		end.why = "its Pod ended before its server started"
	case !v.launched && awaitsSecret(v.pod):
		end.why = "the controller that made its Pod stopped before that had its Secret"
	default:
		end.why = v.cannotStart()
		end.hopeless = end.why != ""
	}
	return end
}

// began reports whether any container was ever started.
func (v *sighting) began() bool {
	return slices.ContainsFunc(containers(v.pod), func(c core.ContainerStatus) bool { return c.ContainerID != "" })
}

func (v *sighting) fetchFailure(exit *core.ContainerStateTerminated) string {
	output := "\n" + strings.TrimSpace(exit.Message)
	if _, cause, found := strings.Cut(output, "\n"+sidecar.FailurePrefix); found {
		return cause
	}
	return fmt.Sprintf("its download ended with status %d (%s): %s", exit.ExitCode, exit.Reason, output[strings.LastIndexByte(output, '\n')+1:])
}

func (v *sighting) serverFailure(exit *core.ContainerStateTerminated) (why string, hopeless bool) {
	switch {
	case exit.Reason == "OOMKilled" && exit.ExitCode != 0:
		return fmt.Sprintf("it ran out of memory at its machine type's %d MB. Choose a larger one", v.terms.MemoryMB), false
	case exit.Reason == "ContainerStatusUnknown", exit.Reason == "Unknown": // their exit status is made up
		return "its node lost its container, as happens when a node restarts", false
	case exit.Reason == "StartError", exit.Reason == "ContainerCannotRun":
		return "its container cannot be run: " + exit.Message, docker.Mentions(exit.Message, "exec: ")
	}
	return fmt.Sprintf("it exited with status %d", exit.ExitCode), false
}

// cannotStart says why no container like this one could ever start, if that is so.
func (v *sighting) cannotStart() string {
	for _, c := range containers(v.pod) {
		if w := c.State.Waiting; w != nil {
			switch {
			case w.Reason == "InvalidImageName", w.Reason == "ErrImageNeverPull", docker.Mentions(w.Message, "no command specified"),
				pulling(w) && docker.PullRefused(w.Message):
				return describeWait(c)
			}
		}
	}
	return ""
}

func pulling(w *core.ContainerStateWaiting) bool {
	return w.Reason == "ErrImagePull" || w.Reason == "ImagePullBackOff"
}

func describeWait(c core.ContainerStatus) string {
	w := c.State.Waiting
	if pulling(w) {
		return fmt.Sprintf("cannot pull %s: %s", c.Image, w.Message)
	}
	return fmt.Sprintf("its container %s cannot start (%s): %s", c.Name, w.Reason, w.Message)
}

// unschedulable returns the scheduler's reason for giving the Pod no node, if it has one.
func (v *sighting) unschedulable() string {
	if v.pod == nil {
		return ""
	}
	reason, _, _ := strings.Cut(condition(v.pod, core.PodScheduled).Message, " preemption:") // the rest says it again
	return strings.TrimRight(reason, ".,")
}

// waitingFor says what a starting replica's next step is.
func (v *sighting) waitingFor() string {
	if v.pod.Spec.NodeName == "" {
		return strings.TrimSuffix("waiting for a node: "+v.unschedulable(), ": ")
	}
	for _, c := range containers(v.pod) {
		if c.State.Waiting != nil && c.State.Waiting.Message != "" {
			return describeWait(c)
		}
	}
	switch {
	case stateOf(v.pod, serverContainer).State.Running != nil:
		return cmp.Or(v.warnings.health, "it has not passed its health probe")
	case stateOf(v.pod, fetchContainer).State.Running != nil:
		return "downloading " + v.terms.Artifact
	case !v.began() && v.warnings.setUp != "":
		return v.warnings.setUp
	}
	return "its node is pulling and starting its containers"
}

// warnings is the latest of what Kubernetes says about a Pod only in events. Those may be dropped, so they explain a
// state and never decide one.
type warnings struct {
	setUp            string // such as a volume that cannot be mounted
	health, liveness string
}

func (w *warnings) add(event *core.Event) {
	switch message := strings.TrimSpace(event.Message); {
	case event.Reason == "FailedScheduling", event.Reason == "MissingClusterDNS": // one is in the Pod's condition, and the other stops nothing
	case event.Reason != "Unhealthy":
		w.setUp = message
	case strings.HasPrefix(message, "Liveness"):
		w.liveness = message
	default:
		w.health = message
	}
}

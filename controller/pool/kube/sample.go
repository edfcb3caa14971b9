package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

var errNoAddress = errors.New("the replica has no address")

// sidecars keeps no connection, and uses no proxy.
var sidecars = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}

// call asks the replica's sidecar. reply may be nil.
func (r *replica) call(ctx context.Context, method, route string, reply *sidecar.Usage) error {
	pod, _ := r.seen()
	if pod == nil || pod.Status.PodIP == "" {
		return errNoAddress
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(sidecar.ControlPort))+route+r.id, nil)
	if err != nil {
		return err
	}
	resp, err := sidecars.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the sidecar of replica %s answers with status %d", r.id, resp.StatusCode)
	} else if reply == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(resp.Body, 1<<10)).Decode(reply)
}

// meter holds a replica's CPU time as of the previous sample.
type meter struct {
	mu         sync.Mutex
	time       time.Time // zero before the first
	cpuSeconds float64
}

// resetMeter starts the first sample's interval now, so that loading the model is not taken for load.
func (r *replica) resetMeter() {
	r.cluster.pool.spawn(func() {
		r.meter.mu.Lock()
		defer r.meter.mu.Unlock()
		_, _ = r.busyCores(r.ctx) // the next sample reports what is wrong
	})
}

// shortestInterval is ten of the kernel's ticks, in which it counts CPU time.
const shortestInterval = 100 * time.Millisecond

// busyCores returns how many cores were busy since the previous call. The caller holds the meter's lock.
func (r *replica) busyCores(ctx context.Context) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	m := &r.meter
	wakeup.Sleep(ctx, time.Until(m.time.Add(shortestInterval)))
	var usage sidecar.Usage
	if err := r.call(ctx, http.MethodGet, sidecar.UsageRoute, &usage); err != nil {
		return 0, err
	}
	now := time.Now()
	busy := max(usage.CPUSeconds-m.cpuSeconds, 0) / now.Sub(m.time).Seconds()
	m.time, m.cpuSeconds = now, usage.CPUSeconds
	return busy, nil
}

func (r *replica) sample(ctx context.Context) (pool.Sample, error) {
	r.meter.mu.Lock()
	defer r.meter.mu.Unlock()
	if r.meter.time.IsZero() {
		if _, err := r.busyCores(ctx); err != nil {
			return pool.Sample{}, err
		}
	}
	busy, err := r.busyCores(ctx)
	if err != nil {
		return pool.Sample{}, err
	}
	pod, terms := r.seen()
	sample := pool.Sample{CPU: min(100*busy/terms.Cores, 100), Cores: terms.Cores}
	if url, err := r.exporterURL(ctx, pod, terms); err != nil {
		sample.GPUProblem = err.Error()
	} else {
		sample.Exporter = &pool.Exporter{URL: url, Labels: ebb.Labels{"namespace": pod.Namespace, "pod": pod.Name}}
	}
	return sample, nil
}

// exporterURL returns the page of the dcgm-exporter on the Pod's node.
func (r *replica) exporterURL(ctx context.Context, pod *core.Pod, t terms) (string, error) {
	switch {
	case !t.HasGPU:
		return "", errors.New("the replica has no GPU")
	case t.Exporter == nil:
		return "", errors.New("the replica's pool had no kubernetes.dcgm_exporter when it started")
	}
	exporters := r.cluster.exporterPods(*t.Exporter)
	if err := exporters.await(ctx); err != nil {
		return "", fmt.Errorf("dcgm-exporter's Pods cannot be listed: %s", explain(err))
	}
	neighbours, _ := exporters.ByIndex(byNode, pod.Spec.NodeName) // the index exists
	for _, object := range neighbours {
		if e := object.(*core.Pod); e.Status.Phase == core.PodRunning && e.Status.PodIP != "" && e.DeletionTimestamp == nil {
			return "http://" + net.JoinHostPort(e.Status.PodIP, strconv.Itoa(cmp.Or(t.Exporter.Port, ebb.DefaultDCGMPort))) + "/metrics", nil
		}
	}
	return "", errors.New("no Pod that matches kubernetes.dcgm_exporter runs on a replica's node")
}

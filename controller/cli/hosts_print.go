package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func layHosts(p *display.Page, hosts []ebb.Host) {
	if len(hosts) == 0 {
		p.Line(display.Plain.Of("There are no hosts. `ebb hosts token` adds one, and `ebb hosts show local` shows the controller's own machine."))
		return
	}
	tones := map[ebb.HostState]display.Tone{ebb.HostOnline: display.Good, ebb.HostSilent: display.Warn, ebb.HostLost: display.Bad}
	var rows [][]display.Span
	for _, h := range hosts {
		state := string(h.State)
		if h.Draining && len(h.Replicas) > 0 {
			state += ",DRAINING"
		} else if h.Draining {
			state += ",DRAINED"
		}
		row := display.Spans(
			h.Name.ID(), h.Pool, state, strconv.Itoa(len(h.Replicas)),
			takenOf(h.Booked.VCPUs, h.Capacity.VCPUs), takenOf(h.Booked.MemoryGB, h.Capacity.MemoryGB), gpuSummary(h.GPUs), h.Address, h.Version,
		)
		row[2] = tones[h.State].Of(state)
		rows = append(rows, row)
	}
	p.Table(display.Columns("NAME", "POOL", "STATE", "REPLICAS", "VCPUS", "MEMORY_GB", "GPUS", "ADDRESS", "VERSION"), rows)
}

func takenOf(taken, all float64) string {
	if all == 0 {
		return ""
	}
	return fmt.Sprintf("%.4g/%.4g", taken, all)
}

func gpuSummary(gpus []ebb.HostGPU) string {
	millis, out := 0, 0
	for _, gpu := range gpus {
		if millis += gpu.BookedMillis; gpu.OutOfUse != "" {
			out++
		}
	}
	summary := takenOf(float64(millis)/ebb.WholeGPU, float64(len(gpus)))
	if out > 0 {
		summary += fmt.Sprintf(" (%d out of use)", out)
	}
	return summary
}

func layHost(p *display.Page, h ebb.Host) {
	layHosts(p, []ebb.Host{h})
	if len(h.GPUs) > 0 {
		var rows [][]display.Span
		for _, gpu := range h.GPUs {
			rows = append(rows, display.Spans(strconv.Itoa(gpu.Index), gpu.UUID, gpu.Type, strings.Join(gpu.Replicas, ","), gpu.OutOfUse))
		}
		p.Gap()
		p.Table(display.Columns("GPU", "UUID", "TYPE", "REPLICAS", "OUT OF USE"), rows)
	}
	p.Gap()
	list := func(label, text string) {
		p.Prose(display.Faint.Sprintf("%-12s", label), display.Plain.Of(cmp.Or(text, "-")))
	}
	list("Replicas:", strings.Join(h.Replicas, " "))
	list("Images:", cmp.Or(h.DockerProblem, strings.Join(h.Images, " ")))
	list("Artifacts:", strings.Join(h.Artifacts, " "))
}

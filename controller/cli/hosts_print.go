package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// printTable lines up the rows' cells. An empty one shows as a dash.
func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = cmp.Or(row[i], "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // Flush reports a failure
	}
	return table.Flush()
}

func printHosts(out io.Writer, hosts []ebb.Host) error {
	rows := [][]string{{"NAME", "POOL", "STATE", "REPLICAS", "VCPUS", "MEMORY_GB", "GPUS", "ADDRESS", "VERSION"}}
	for _, h := range hosts {
		state := string(h.State)
		if h.Draining && len(h.Replicas) > 0 {
			state += ",DRAINING"
		} else if h.Draining {
			state += ",DRAINED"
		}
		rows = append(rows, []string{
			h.Name.ID(), h.Pool, state, strconv.Itoa(len(h.Replicas)),
			takenOf(h.Booked.VCPUs, h.Capacity.VCPUs), takenOf(h.Booked.MemoryGB, h.Capacity.MemoryGB), gpuSummary(h.GPUs), h.Address, h.Version,
		})
	}
	return printTable(out, rows)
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

func printHost(out io.Writer, h ebb.Host) error {
	if err := printHosts(out, []ebb.Host{h}); err != nil {
		return err
	}
	if len(h.GPUs) > 0 {
		rows := [][]string{nil, {"GPU", "UUID", "TYPE", "REPLICAS", "OUT OF USE"}}
		for _, gpu := range h.GPUs {
			rows = append(rows, []string{strconv.Itoa(gpu.Index), gpu.UUID, gpu.Type, strings.Join(gpu.Replicas, ","), gpu.OutOfUse})
		}
		if err := printTable(out, rows); err != nil {
			return err
		}
	}
	return printTable(out, [][]string{
		nil,
		{"Replicas:", strings.Join(h.Replicas, " ")},
		{"Images:", cmp.Or(h.DockerProblem, strings.Join(h.Images, " "))},
		{"Artifacts:", strings.Join(h.Artifacts, " ")},
	})
}

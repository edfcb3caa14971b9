package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// The interfaces that reach a feature.
const (
	viaTerraform = "Terraform"
	viaCLI       = "CLI"
	viaAPI       = "Ebb's API"
	viaREST      = "Vertex REST"
	viaGRPC      = "Vertex gRPC"
	viaDashboard = "Dashboard"
)

// BenchmarkWide times each feature through each interface that reaches it, at its usual size and at ten times that.
func BenchmarkWide(b *testing.B) {
	var rows []*row
	for _, part := range []struct {
		name string
		run  func(trial)
	}{
		{"fleet", tryFleet}, {"lists", tryLists}, {"predict", tryPredict}, {"batch", tryBatch},
		{"logs", tryLogs}, {"artifacts", tryArtifacts}, {"backup", tryBackup}, {"simulate", trySimulate},
	} {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", part.name, scale), func(b *testing.B) { part.run(trial{b, scale, &rows}) })
		}
	}
	fmt.Println("\n| Job, at its usual size | Through | Time | At 10 × | Growth | CPU | At 10 × | Peak memory | At 10 × |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, r := range rows {
		small, large := r.costs[1], r.costs[10]
		fmt.Printf("| %s | %s | %s | %s | %.1f × | %s | %s | %d MB | %d MB |\n", r.job, r.via, brief(small.wall), brief(large.wall),
			float64(large.wall)/float64(small.wall), brief(small.cpu), brief(large.cpu), small.memory>>20, large.memory>>20)
	}
}

// row is one job through one interface.
type row struct {
	job, via string
	costs    map[int]cost // by scale
}

// trial is one part of the benchmark at one size.
type trial struct {
	*testing.B
	scale int // times the usual size
	rows  *[]*row
}

func (t trial) record(job, via string, c cost) {
	i := slices.IndexFunc(*t.rows, func(r *row) bool { return r.job == job && r.via == via })
	if i < 0 {
		i, *t.rows = len(*t.rows), append(*t.rows, &row{job, via, map[int]cost{}})
	}
	(*t.rows)[i].costs[t.scale] = c
}

// expect stops a job that was quick because it was not done.
func (t trial) expect(what string, got, want int) {
	t.Helper()
	if got != want {
		t.Fatalf("%d %s, want %d", got, what, want)
	}
}

// served is a trial with a new controller, whose loop has its real timing.
type served struct {
	trial
	c *rigtest.Controller
}

func (t trial) serve(env ...string) served {
	return served{t, rigtest.StartWithEnv(t.B, env, "--scale-tick", "15s", "--scale-window", "5m")}
}

// once records what a job costs the controller.
func (s served) once(job, via string, do func()) {
	s.record(job, via, measure(s.B, s.c.Process.PID(), do))
}

// repeated is once for a short job that changes nothing. It takes the median run.
func (s served) repeated(job, via string, do func()) {
	s.record(job, via, medianCost(func() cost { return measure(s.B, s.c.Process.PID(), do) }))
}

// brief keeps two digits, or three from 100 ms to 1 s.
func brief(d time.Duration) string {
	value, unit := float64(d)/float64(time.Millisecond), " ms"
	if value >= 999.5 {
		value, unit = value/1000, " s"
	}
	decimals := 0
	if value < 9.95 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + unit
}

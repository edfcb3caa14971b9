package bench

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// leastShare is what any smaller miss share counts as.
const leastShare = 0.0005

// budgets is the sweep, from the cheapest to the safest.
var budgets = []float64{0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.003, 0.002, 0.001, 0.0005, 0.0002, 0.0001, 0.00001}

// workload is a trace, with the slots of its replicas.
type workload struct {
	name  string
	slots int
	trace simulate.Trace

	referenceHours float64 // of Vertex AI's rule, by an independent simulator
}

func readTrace(b *testing.B, name string) simulate.Trace {
	b.Helper()
	file := rigtest.Must(os.Open(filepath.Join(tracesFolder(b), name+".csv.gz")))(b)
	defer file.Close()
	return rigtest.Must(simulate.ReadCSV(file, simulate.DefaultTiming))(b)
}

func tracesFolder(b *testing.B) string {
	b.Helper()
	if os.Getenv("TRACES") == "" {
		note("not measured: set TRACES to the folder that has reference.json and the traces that it names")
		b.SkipNow()
	}
	return os.Getenv("TRACES")
}

func publicWorkloads(b *testing.B) (workloads []workload) {
	b.Helper()
	var reference map[string]struct {
		Slots  int
		Vertex struct {
			Hours float64 `json:"replica_hours"`
		}
	}
	if err := json.Unmarshal(rigtest.Must(os.ReadFile(filepath.Join(tracesFolder(b), "reference.json")))(b), &reference); err != nil {
		b.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(reference)) {
		workloads = append(workloads, workload{name, reference[name].Slots, readTrace(b, name), reference[name].Vertex.Hours})
	}
	return workloads
}

// replay runs the demand policy with a budget, or Vertex AI's rule if that is zero.
func (w workload) replay(b *testing.B, start time.Duration, budget float64) simulate.Result {
	b.Helper()
	settings := ebb.Scaling{MaxReplicaCount: 100, ScaleToZero: &ebb.ScaleToZero{HoldTimeout: ebb.Duration(ebb.MaxHoldTimeout)}}
	if budget > 0 {
		settings.MinReplicaCount, settings.Demand = new(0), &ebb.Demand{Concurrency: w.slots, MissBudget: budget}
	}
	return rigtest.Must(simulate.Run(b.Context(), w.trace, simulate.Config{
		Scaling: settings, Slots: w.slots, ColdStart: start, MaxWait: time.Second, Warmup: 10 * time.Minute,
		Tick: scaling.DefaultTick, Window: scaling.DefaultWindow,
	}))(b)
}

// score returns the demand policy's cost at the miss share of Vertex AI's rule, over that rule's cost.
// If no budget makes it miss so few, the score is infinite.
func (w workload) score(b *testing.B, start time.Duration) float64 {
	b.Helper()
	logShare := func(r simulate.Result) float64 { return math.Log(max(r.MissShare, leastShare)) }
	vertex := w.replay(b, start, 0)
	var cheaper simulate.Result
	for i, budget := range budgets {
		r := w.replay(b, start, budget)
		switch {
		case logShare(r) > logShare(vertex):
			cheaper = r
		case i == 0:
			return r.ReplicaHours / vertex.ReplicaHours
		default:
			part := (logShare(cheaper) - logShare(vertex)) / (logShare(cheaper) - logShare(r))
			return (cheaper.ReplicaHours + part*(r.ReplicaHours-cheaper.ReplicaHours)) / vertex.ReplicaHours
		}
	}
	return math.Inf(1)
}

// comparison is the demand policy against Vertex AI's rule, with an entry for each workload.
type comparison struct {
	scores             [3][]float64 // by start time
	costs              []float64    // at the default budget
	share, vertexShare float64      // the mean miss shares there
}

func compare(b *testing.B, workloads []workload) (c comparison) {
	b.Helper()
	const row = "%-18s %5s %10s %8s %10s %8s %7s %7s %7s"
	note(row, "", "", "Vertex", "", "default", "", "score,", "start", "")
	note(row, "", "slots", "hours", "missed", "cost", "missed", "60 s", "10 s", "300 s")
	for i, w := range workloads {
		vertex, demand := w.replay(b, time.Minute, 0), w.replay(b, time.Minute, ebb.DefaultMissBudget)
		c.costs = append(c.costs, demand.ReplicaHours/vertex.ReplicaHours)
		c.share += demand.MissShare / float64(len(workloads))
		c.vertexShare += vertex.MissShare / float64(len(workloads))
		for j, start := range []time.Duration{time.Minute, 10 * time.Second, 5 * time.Minute} {
			c.scores[j] = append(c.scores[j], w.score(b, start))
		}
		note("%-18s %5d %10.2f %7.2f%% %10.2f %7.2f%% %7.2f %7.2f %7.2f", w.name, w.slots, vertex.ReplicaHours, 100*vertex.MissShare,
			c.costs[i], 100*demand.MissShare, c.scores[0][i], c.scores[1][i], c.scores[2][i])
	}
	note("%-35s %7.2f%% %10.3f %7.2f%% %7.3f %7.3f %7.3f", "mean", 100*c.vertexShare, geometricMean(c.costs), 100*c.share,
		geometricMean(c.scores[0]), geometricMean(c.scores[1]), geometricMean(c.scores[2]))
	return c
}

func geometricMean(values []float64) float64 {
	var sum float64
	for _, v := range values {
		sum += math.Log(v)
	}
	return math.Exp(sum / float64(len(values)))
}

func BenchmarkScalingReference(b *testing.B) {
	fmt.Println("The simulator running Vertex AI's rule, against an independent one (target: replica-hours within 3%)")
	for _, w := range publicWorkloads(b) {
		hours := w.replay(b, time.Minute, 0).ReplicaHours
		off := hours/w.referenceHours - 1
		verdict(math.Abs(off) <= 0.03, "%s: %.3f against %.3f, %+.2f%%", w.name, hours, w.referenceHours, 100*off)
	}
}

func BenchmarkScalingScore(b *testing.B) {
	fmt.Println("The demand policy against Vertex AI's rule on public traces, simulated")
	c := compare(b, publicWorkloads(b))
	score, cost := geometricMean(c.scores[0]), geometricMean(c.costs)
	verdict(score <= 0.75, "a score of %.3f (target: at most 0.75)", score)
	verdict(score <= 0.67, "the goal of 0.67")
	verdict(cost <= 0.8 && c.share <= c.vertexShare, "the default budget costs %.3f (target: at most 0.80), and misses %.2f%% (target: at most %.2f%%)",
		cost, 100*c.share, 100*c.vertexShare)
}

func BenchmarkScalingGenerated(b *testing.B) {
	fmt.Println("The same on generated workloads (no target). A score of +Inf means that no budget missed so few")
	compare(b, generatedWorkloads(b))
}

package bench

import (
	"cmp"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	fleet       = 8
	cacheBlocks = 4000 // on each replica; the least recently used goes first
	blockBytes  = 2048 // 512 tokens of about four characters
)

// turn is one request of a trace.
type turn struct {
	start, service float64 // seconds
	blocks         []string
}

func (t turn) body() string {
	var text strings.Builder
	for _, id := range t.blocks {
		text.WriteString(strings.Repeat(fmt.Sprintf("%8s", id), blockBytes/8))
	}
	return `{"model":"e","messages":[{"role":"user","content":"` + text.String() + `"}]}`
}

func BenchmarkPrefixRouting(b *testing.B) {
	fmt.Println("Prefix-cache hits on the Mooncake trace (targets: 2.5 × least-request, and no replica above 1.25 × the mean load)")
	dir := os.Getenv("TRACES")
	if dir == "" {
		note("not measured: set TRACES to the folder that has mooncake-conv.csv.gz and mooncake-conv.prefix.csv.gz")
		b.SkipNow()
	}
	var trace []turn
	prefixes := readRows(b, filepath.Join(dir, "mooncake-conv.prefix.csv.gz"))
	for i, row := range readRows(b, filepath.Join(dir, "mooncake-conv.csv.gz")) {
		trace = append(trace, turn{number(b, row[0]), number(b, row[1]), strings.Fields(prefixes[i][1])})
	}
	// The same gateway routes :rawPredict to the least busy replica.
	plain, _ := replay(b, trace, ":rawPredict")
	aware, load := replay(b, trace, "/chat/completions")
	verdict(aware >= 2.5*plain, "%.1f%% of blocks hit, and %.1f%% with least-request: %.2f ×", 100*aware, 100*plain, aware/plain)
	verdict(load <= 1.25, "the busiest replica had %.2f × the mean load over the trace", load)
}

func readRows(b *testing.B, file string) [][]string {
	b.Helper()
	f := rigtest.Must(os.Open(file))(b)
	defer f.Close()
	return rigtest.Must(csv.NewReader(rigtest.Must(gzip.NewReader(f))(b)).ReadAll())(b)[1:]
}

// running is a request that a replica has, and keeps until the trace says that it is over.
type running struct {
	replica  int
	end      float64
	finish   chan struct{}
	answered chan int
}

// replay sends the trace through a gateway in order of its times, without waiting for them. It returns the share of
// blocks that were cached where they went, and the busiest replica's request-seconds over the mean.
func replay(b *testing.B, trace []turn, route string) (hitShare, load float64) {
	b.Helper()
	arrived := make(chan running)
	gw, endpoint := newFleet(b, arrived)
	caches, busy := make([]*simplelru.LRU[string, bool], fleet), make([]float64, fleet)
	for i := range caches {
		caches[i] = rigtest.Must(simplelru.NewLRU[string, bool](cacheBlocks, nil))(b)
	}
	var open []running
	finishUntil := func(now float64) {
		slices.SortFunc(open, func(x, y running) int { return cmp.Compare(x.end, y.end) })
		for ; len(open) > 0 && open[0].end <= now; open = open[1:] {
			close(open[0].finish)
			if status := <-open[0].answered; status != http.StatusOK {
				b.Errorf("a request got status %d", status)
			}
		}
	}
	defer finishUntil(trace[len(trace)-1].start + ebb.MaxInferenceTimeout.Seconds())

	var hits, blocks int
	var total float64
	for _, t := range trace {
		finishUntil(t.start)
		answered := make(chan int, 1)
		go func() {
			reply := httptest.NewRecorder()
			gw.ServeTrusted(reply, httptest.NewRequest(http.MethodPost, "/v1/"+string(endpoint)+route, strings.NewReader(t.body())))
			answered <- reply.Code
		}()
		var r running
		select {
		case r = <-arrived:
		case status := <-answered:
			b.Fatalf("a request reached no replica, and got status %d", status)
		}
		r.end, r.answered = t.start+t.service, answered
		open = append(open, r)

		cache := caches[r.replica]
		for i := 0; i < len(t.blocks) && cache.Contains(t.blocks[i]); i++ {
			hits++
		}
		for _, id := range t.blocks {
			cache.Add(id, true)
		}
		blocks, busy[r.replica], total = blocks+len(t.blocks), busy[r.replica]+t.service, total+t.service
	}
	return float64(hits) / float64(blocks), slices.Max(busy) / (total / fleet)
}

func newFleet(b *testing.B, arrived chan<- running) (*gateway.Gateway, ebb.Name) {
	b.Helper()
	endpoint := ebb.KindEndpoint.Name(rigtest.Here, "e")
	d := gateway.Deployment{Name: ebb.KindDeployment.Name(endpoint, "1"), Routes: ebb.Routes{Predict: modelRoute, OpenAIBase: "/v1"}}
	for i := range fleet {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			finish := make(chan struct{})
			arrived <- running{replica: i, finish: finish}
			<-finish
		}))
		b.Cleanup(server.Close)
		d.Replicas = append(d.Replicas, gateway.Replica{ID: strconv.Itoa(i), Address: server.Listener.Addr().String(), Routes: d.Routes})
	}
	gw := gateway.New(gateway.Config{})
	b.Cleanup(gw.Close)
	gw.SetDeployment(d)
	gw.SetEndpoint(gateway.Endpoint{
		Name: endpoint, Limits: ebb.Endpoint{InferenceTimeout: ebb.Duration(time.Hour)}.Limits(), Targets: []ebb.Share{{DeployedModel: d.Name, Percent: 100}},
	})
	return gw, endpoint
}

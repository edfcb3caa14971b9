package bench

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	streams = 5000
	// The streams open evenly over rampUp, and each then has an event a second.
	rampUp = 3 * time.Second
	events = 12
)

func BenchmarkOpenStreams(b *testing.B) {
	// The model's and the reader's collections would stall events for far longer than either proxy does.
	l := newLab(b, fmt.Sprintf("GOGC=off exec %q", rigtest.TestServer(b)))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer pin(b, os.Getpid(), fmt.Sprint("0-", runtime.NumCPU()-1))
	pin(b, os.Getpid(), loadCore)

	ours, ourDelays := l.stream(l.ebb(":streamRawPredict"))
	theirs, theirDelays := l.stream(l.traefik())
	fmt.Printf("%d open streams (targets: at most 100 KB each, and no more delay per chunk than Traefik)\n", streams)
	verdict(ours <= 100, "memory for each: Ebb %.0f KB, Traefik %.0f KB", ours, theirs)
	for _, q := range []float64{0.5, 0.99} {
		us, them := quantile(ourDelays, q), quantile(theirDelays, q)
		verdict(us <= them, "delay from model to caller, p%.0f: Ebb %s, Traefik %s", 100*q, us.Round(time.Microsecond), them.Round(time.Microsecond))
	}
}

// stream returns the most resident memory that a stream added to the proxy, in KB, and the delays of the events
// that were sent while all the streams were open.
func (l lab) stream(p proxy) (float64, []time.Duration) {
	resident := func() uint64 { return rigtest.Must((&process.Process{Pid: int32(p.pid)}).MemoryInfo())(l.b).RSS }
	before := resident()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: streams}}
	defer client.CloseIdleConnections()

	var open atomic.Int32
	var wg sync.WaitGroup
	delays, errs := make([][]time.Duration, streams), make([]error, streams)
	for i := range streams {
		wg.Go(func() {
			<-time.After(rampUp * time.Duration(i) / streams)
			delays[i], errs[i] = l.listen(client, p, &open)
		})
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	for peak, tick := before, time.Tick(time.Second); ; {
		select {
		case <-tick:
			peak = max(peak, resident())
		case <-done:
			all := slices.Concat(delays...)
			if err := errors.Join(errs...); err != nil || len(all) == 0 {
				l.b.Fatalf("%s did not keep all the streams open: %.500v", p.name, err)
			}
			return float64(peak-before) / streams / 1000, all
		}
	}
}

func (l lab) listen(client *http.Client, p proxy, open *atomic.Int32) (delays []time.Duration, err error) {
	body := fmt.Sprintf(`{"parameters": {"events": %d, "intervalMS": 1000}}`, events)
	req, err := http.NewRequestWithContext(l.b.Context(), http.MethodPost, p.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+l.Token)
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	open.Add(1)
	defer open.Add(-1)

	got, lines := 0, bufio.NewScanner(resp.Body)
	for lines.Scan() {
		if sent, err := strconv.ParseInt(strings.TrimPrefix(lines.Text(), "data: "), 10, 64); err == nil {
			if got++; open.Load() == streams {
				delays = append(delays, time.Since(time.Unix(0, sent)))
			}
		}
	}
	if got != events {
		return nil, errors.Join(fmt.Errorf("status %d and %d of %d events", resp.StatusCode, got, events), lines.Err())
	}
	return delays, lines.Err()
}

package bench

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// load is what wrk sends.
type load struct {
	requestBytes, replyBytes int
	connections              int
	rounds                   int // of a second each
}

// instances returns a :predict body of exactly this size, made of numbers as most are.
func instances(size int) string {
	const end = "0]]}"
	var body strings.Builder
	body.WriteString(`{"instances":[[`)
	for numbers := rand.New(rand.NewPCG(1, 2)); body.Len() < size-16; {
		fmt.Fprintf(&body, "%.5f,", numbers.Float64())
	}
	return body.String() + strings.Repeat(" ", size-body.Len()-len(end)) + end
}

var wrkReport = regexp.MustCompile(`(?s)([0-9]+) requests in.*Requests/sec:\s+([0-9.]+)`)

// score is how a proxy did. Its CPU time suffers less than its rate does if the machine is not idle.
type score struct {
	rate float64 // requests a second
	cpu  float64 // microseconds for each
}

func (s score) String() string { return fmt.Sprintf("%.0f (%.0f µs of CPU each)", s.rate, s.cpu) }

func (l lab) cpuSeconds(p proxy) float64 {
	times := rigtest.Must((&process.Process{Pid: int32(p.pid)}).Times())(l.b)
	return times.User + times.System
}

// race returns each proxy's median score. They take turns, so that a disturbance falls on all of them.
func (l lab) race(load load, proxies ...proxy) []score {
	script := fmt.Sprintf(`wrk.method = "POST"
wrk.body = io.open(%q):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer %s"
`, write(l.b, "body.json", instances(load.requestBytes)), l.Token)
	if load.replyBytes > 0 {
		script += fmt.Sprintf("wrk.headers[\"Reply-Bytes\"] = \"%d\"\n", load.replyBytes)
	}
	wrk, file := tool(l.b, "wrk"), write(l.b, "load.lua", script)

	rates, cpus := make([][]float64, len(proxies)), make([][]float64, len(proxies))
	for range load.rounds {
		for i, p := range proxies {
			before := l.cpuSeconds(p)
			report := output(l.b, "taskset", "-c", loadCore, wrk, "-t1", "-c", strconv.Itoa(load.connections), "-d1s", "-s", file, p.url)
			found := wrkReport.FindStringSubmatch(report)
			if found == nil || strings.Contains(report, "Non-2xx") || strings.Contains(report, "Socket errors") {
				l.b.Fatalf("requests to %s failed:\n%s", p.name, report)
			}
			rates[i] = append(rates[i], number(l.b, found[2]))
			cpus[i] = append(cpus[i], 1e6*(l.cpuSeconds(p)-before)/number(l.b, found[1]))
		}
	}
	medians := make([]score, len(proxies))
	for i := range rates {
		medians[i] = score{median(rates[i]), median(cpus[i])}
	}
	return medians
}

func BenchmarkPredictionsPerSecond(b *testing.B) {
	config := write(b, "model.conf", nginxConfig(
		`server { listen 127.0.0.1:PORT; location / { default_type application/json; return 200 '{"predictions":[[0.12,0.88]]}'; } }`))
	l := newLab(b, fmt.Sprintf(`sed s/PORT/$AIP_HTTP_PORT/ %q >nginx.conf; exec %q -e stderr -p "$PWD" -c nginx.conf`, config, tool(b, "nginx")))
	proxies := []proxy{l.traefik(), l.nginx(), l.ebb(":rawPredict"), l.ebb(":predict")}
	scores := l.race(load{requestBytes: 1024, connections: 64, rounds: 11}, proxies...)

	fmt.Println("Predictions per second on one core: 1 KB, 64 connections (target: 2 × Traefik)")
	note("Traefik %v; nginx, as the limit, %v", scores[0], scores[1])
	for i := 2; i < len(proxies); i++ {
		ratio := scores[i].rate / scores[0].rate
		verdict(ratio >= 2, "%s %v: %.2f × Traefik", proxies[i].name, scores[i], ratio)
	}
}

func BenchmarkLargeBodies(b *testing.B) {
	l := newLab(b, fmt.Sprintf("exec %q -sink", rigtest.TestServer(b)))
	traefik := l.traefik()
	compare := func(what string, load load, ours ...proxy) {
		load.rounds = 3
		scores := l.race(load, append(ours, traefik)...)
		theirs := scores[len(ours)].rate
		for i, p := range ours {
			rate := scores[i].rate
			verdict(rate >= theirs, "%s, %d at a time: %s %.0f, Traefik %.0f: %.2f ×", what, load.connections, p.name, rate, theirs, rate/theirs)
		}
	}
	fmt.Println("Large bodies per second on one core (target: no slower than Traefik)")
	for _, megabytes := range []int{1, 10} {
		for _, connections := range []int{1, 8} {
			compare(fmt.Sprintf("%d MB request", megabytes), load{requestBytes: megabytes * 1e6, connections: connections}, l.ebb(":rawPredict"), l.ebb(":predict"))
		}
		compare(fmt.Sprintf("%d MB reply", megabytes), load{requestBytes: 1024, replyBytes: megabytes * 1e6, connections: 8}, l.ebb(":rawPredict"))
	}
}

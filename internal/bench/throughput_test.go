package bench

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// load is what wrk sends.
type load struct {
	requestBytes, replyBytes int
	connections              int
	seconds, rounds          int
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

var wrkRate = regexp.MustCompile(`Requests/sec:\s+([0-9.]+)`)

// race returns each proxy's median rate. They take turns, so that a disturbance falls on all of them.
func (l lab) race(load load, proxies ...proxy) []float64 {
	script := fmt.Sprintf(`wrk.method = "POST"
wrk.body = io.open(%q):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer %s"
`, write(l.b, "body.json", instances(load.requestBytes)), l.Token)
	if load.replyBytes > 0 {
		script += fmt.Sprintf("wrk.headers[\"Reply-Bytes\"] = \"%d\"\n", load.replyBytes)
	}
	wrk, file := tool(l.b, "wrk"), write(l.b, "load.lua", script)

	rates := make([][]float64, len(proxies))
	for range load.rounds {
		for i, p := range proxies {
			report := output(l.b, "taskset", "-c", loadCore, wrk, "-t1", "-c", strconv.Itoa(load.connections), "-d", strconv.Itoa(load.seconds), "-s", file, p.url)
			rate := wrkRate.FindStringSubmatch(report)
			if rate == nil || strings.Contains(report, "Non-2xx") || strings.Contains(report, "Socket errors") {
				l.b.Fatalf("requests to %s failed:\n%s", p.name, report)
			}
			rates[i] = append(rates[i], rigtest.Must(strconv.ParseFloat(rate[1], 64))(l.b))
		}
	}
	medians := make([]float64, len(proxies))
	for i := range rates {
		medians[i] = median(rates[i])
	}
	return medians
}

func BenchmarkPredictionsPerSecond(b *testing.B) {
	config := write(b, "model.conf", nginxConfig(
		`server { listen 127.0.0.1:PORT; location / { default_type application/json; return 200 '{"predictions":[[0.12,0.88]]}'; } }`))
	l := newLab(b, fmt.Sprintf(`sed s/PORT/$AIP_HTTP_PORT/ %q >nginx.conf; exec %q -e stderr -p "$PWD" -c nginx.conf`, config, tool(b, "nginx")))
	proxies := []proxy{l.traefik(), l.nginx(), l.ebb(":rawPredict"), l.ebb(":predict")}
	rates := l.race(load{requestBytes: 1024, connections: 64, seconds: 2, rounds: 5}, proxies...)

	fmt.Println("Predictions per second on one core: 1 KB, 64 connections (target: 2 × Traefik)")
	note("Traefik %.0f; nginx, as the limit, %.0f", rates[0], rates[1])
	for i := 2; i < len(proxies); i++ {
		verdict(rates[i] >= 2*rates[0], "%s %.0f, %.2f × Traefik", proxies[i].name, rates[i], rates[i]/rates[0])
	}
}

func BenchmarkLargeBodies(b *testing.B) {
	l := newLab(b, fmt.Sprintf("exec %q -sink", rigtest.TestServer(b)))
	traefik := l.traefik()
	compare := func(what string, load load, ours ...proxy) {
		load.seconds, load.rounds = 1, 3
		rates := l.race(load, append(ours, traefik)...)
		theirs := rates[len(ours)]
		for i, p := range ours {
			verdict(rates[i] >= theirs, "%s, %d at a time: %s %.0f, Traefik %.0f, %.2f ×", what, load.connections, p.name, rates[i], theirs, rates[i]/theirs)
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

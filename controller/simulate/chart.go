package simulate

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The chart's measures, in pixels. Each result has a panel, with its misses in a strip below.
const (
	chartWidth             = 920
	plotLeft, plotWidth    = 48, 852
	titleHeight            = 62
	captionHeight          = 30
	plotHeight, missHeight = 150, 22
	panelHeight            = captionHeight + plotHeight + missHeight + 34

	loadColour, replicaColour, missColour, warmupColour = "#b9c6d3", "#0b62c4", "#d1352b", "#f5f0e1"
)

// columns divide a trace's time for drawing.
type columns struct {
	count int
	width float64 // whole seconds
}

func columnsOf(t Trace) columns {
	width := math.Ceil(t.Seconds / (plotWidth / 2))
	return columns{max(int(t.Seconds/width), 1), width}
}

func (c columns) seconds() float64    { return float64(c.count) * c.width }
func (c columns) at(time float64) int { return min(int(time/c.width), c.count-1) }

// offered returns, for each column, the requests that arrive, and the slots that would be busy if none had to wait.
func (c columns) offered(requests []Request) (arrivals, load []float64) {
	arrivals, load = make([]float64, c.count), make([]float64, c.count)
	for _, r := range requests {
		arrivals[c.at(r.Time)]++
		end := min(r.Time+r.Service, c.seconds())
		for i := c.at(r.Time); i <= c.at(end); i++ {
			load[i] += max(min(end/c.width, float64(i+1))-max(r.Time/c.width, float64(i)), 0)
		}
	}
	return arrivals, load
}

type chart struct {
	bytes.Buffer
	columns
	warmup float64
	top    float64 // replicas at the top of every panel
}

// Chart draws demand against replicas as an SVG, with a panel for each result of the trace.
func Chart(title string, trace Trace, warmup time.Duration, results []Result) []byte {
	c := &chart{columns: columnsOf(trace), warmup: warmup.Seconds()}
	arrivals, load := c.offered(trace.Requests)
	for _, r := range results {
		c.top = max(c.top, slices.Max(r.replicas), slices.Max(load)/float64(r.slots))
	}
	height := titleHeight + len(results)*panelHeight
	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="system-ui, sans-serif" font-size="12" fill="#444">`, chartWidth, height)
	title = html.EscapeString(printable(title))
	c.printf(`<title>%s</title><rect width="100%%" height="100%%" fill="#fff"/>`, title)
	c.printf(`<text x="%d" y="26" font-size="16" font-weight="bold" fill="#111">%s</text>`, plotLeft, title)
	for i, key := range [][2]string{
		{loadColour, "Demand, in fully busy replicas"}, {replicaColour, "Replicas paid for"}, {missColour, "Share missed, 0 to 100%"},
		{warmupColour, "Warm-up, not scored"},
	} {
		x := plotLeft + []int{0, 240, 400, 605}[i]
		c.printf(`<rect x="%d" y="40" width="14" height="10" fill="%s"/><text x="%d" y="49">%s</text>`, x, key[0], x+20, key[1])
	}
	for i, r := range results {
		c.printf(`<g transform="translate(%d %d)">`, plotLeft, titleHeight+i*panelHeight+captionHeight)
		c.panel(r, arrivals, load)
		c.printf(`</g>`)
	}
	c.printf(`</svg>`)
	return c.Bytes()
}

func (c *chart) printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *chart) x(seconds float64) float64 { return plotWidth * seconds / c.seconds() }

func (c *chart) panel(r Result, arrivals, load []float64) {
	c.printf(`<text y="-10" font-size="13" fill="#111"><tspan font-weight="bold">%s</tspan>: %.2f replica-hours, %.2f%% missed</text>`,
		html.EscapeString(printable(r.Policy)), r.ReplicaHours, 100*r.MissShare)
	const bottom = plotHeight + missHeight + 6
	step := roundStep(c.top/5, 1, 2, 5, 10, 20, 50, 100, 200, 500)
	top := step * max(math.Ceil(c.top/step), 1)
	y := func(replicas float64) float64 { return plotHeight * (1 - replicas/top) }
	if c.warmup > 0 {
		c.printf(`<rect width="%.1f" height="%d" fill="%s"/>`, c.x(c.warmup), plotHeight, warmupColour)
	}
	for n := 0.0; n <= top; n += step {
		c.printf(`<path d="M0 %.1fH%d" stroke="#e2e2e2"/><text x="-8" y="%.1f" text-anchor="end">%.0f</text>`, y(n), plotWidth, y(n)+4, n)
	}
	c.printf(`<path d="M0 %d%sV%[1]d" fill="%[3]s"/>`, plotHeight, c.steps(func(i int) float64 { return y(load[i] / float64(r.slots)) }), loadColour)
	c.printf(`<path d="M0 %.1f%s" fill="none" stroke="%s" stroke-width="1.6" stroke-linejoin="round"/>`,
		y(r.replicas[0]), c.steps(func(i int) float64 { return y(r.replicas[i]) }), replicaColour)

	c.printf(`<rect y="%d" width="%d" height="%d" fill="#f6f6f6"/><text x="-8" y="%d" font-size="10" text-anchor="end">missed</text>`,
		bottom-missHeight, plotWidth, missHeight, bottom-7)
	c.printf(`<path d="M0 %d%sV%[1]d" fill="%[3]s"/>`, bottom, c.steps(func(i int) float64 {
		if r.missed[i] == 0 {
			return bottom
		}
		return bottom - max(missHeight*r.missed[i]/arrivals[i], 1.5) // a single miss still shows
	}), missColour)

	const minute, hour = 60, 3600
	every := roundStep(c.seconds()/9, 1, 5, 15, 30, minute, 2*minute, 5*minute, 10*minute, 30*minute, hour, 3*hour, 6*hour, 12*hour, 24*hour, 168*hour)
	for t := 0.0; t <= c.seconds(); t += every {
		c.printf(`<path d="M%.1f %dv4" stroke="#888"/><text x="%.1[1]f" y="%[3]d" text-anchor="middle">%s</text>`,
			c.x(t), bottom, bottom+17, ebb.Duration(time.Duration(t)*time.Second))
	}
}

// steps returns a path that holds each column's height across its width.
func (c *chart) steps(height func(column int) float64) (path []byte) {
	for i := range c.count {
		if i == c.count-1 || height(i) != height(i+1) {
			path = fmt.Appendf(path, "V%.1fH%.1f", height(i), c.x(float64(i+1)*c.width))
		}
	}
	return path
}

// roundStep returns the first of the steps that is large enough, or else a multiple of the last.
func roundStep(least float64, steps ...float64) float64 {
	i, _ := slices.BinarySearch(steps, least)
	step := steps[min(i, len(steps)-1)]
	return step * max(math.Ceil(least/step), 1)
}

// printable drops what XML cannot hold, even escaped.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, text)
}

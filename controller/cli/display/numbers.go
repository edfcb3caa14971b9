package display

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Number returns a quantity to three significant digits, or as a whole number if it has more.
func Number(v float64) string {
	if v == 0 || math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(v))))
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(v, 'f', decimals, 64), "0"), ".")
}

// Money returns an amount with two decimals, or more if it would otherwise look like nothing.
func Money(v float64) string {
	if v > 0 && v < 0.01 {
		return Number(v)
	}
	return strconv.FormatFloat(v, 'f', 2, 64)
}

// Duration returns a length of time as exactly as a person wants it: 4.2ms, 1.5s, 3m20s, 5h10m, 2d3h.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, rest, smallUnit)
		}
		return fmt.Sprintf("%d%s", d/large, largeUnit)
	}
	switch {
	case d <= 0:
		return "0s"
	case d < time.Second:
		return Number(d.Seconds()*1000) + "ms"
	case d < time.Minute:
		return Number(d.Round(100*time.Millisecond).Seconds()) + "s"
	case d < time.Hour:
		return two(time.Minute, "m", time.Second, "s")
	case d < day:
		return two(time.Hour, "h", time.Minute, "m")
	}
	return two(day, "d", time.Hour, "h")
}

// Seconds is Duration for a number of seconds.
func Seconds(s float64) string { return Duration(time.Duration(s * float64(time.Second))) }

// Relative returns "in 5m", "just now" or "3m20s ago".
func Relative(t, now time.Time) string {
	switch d := t.Sub(now).Round(time.Second); {
	case d > 0:
		return "in " + Duration(d)
	case d < 0:
		return Duration(-d) + " ago"
	}
	return "just now"
}

// Count returns "1 replica" or "3 replicas".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Sparkline draws values from zero to their peak, in at most width characters. Each shows the highest that it covers.
func Sparkline(values []float64, width int) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, min(len(values), width))
	for i := range line {
		line[i] = bars[0]
		if v := slices.Max(values[i*len(values)/len(line) : (i+1)*len(values)/len(line)]); v > 0 {
			line[i] = bars[int(math.Ceil(v/slices.Max(values)*float64(len(bars)-1)))]
		}
	}
	return string(line)
}

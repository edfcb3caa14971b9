package scaling

import "time"

// window remembers the highest recommendation of a recent span.
type window struct {
	span time.Duration
	// peaks fall in count as they rise in time: an older recommendation that is no higher can never matter again.
	peaks []recommendation
}

func (w *window) add(rec recommendation) {
	for len(w.peaks) > 0 && w.peaks[len(w.peaks)-1].count <= rec.count {
		w.peaks = w.peaks[:len(w.peaks)-1]
	}
	w.peaks = append(w.peaks, rec)
}

// highest returns the highest recommendation that still counts. The newest always does, however old.
func (w *window) highest(now time.Time) recommendation {
	for len(w.peaks) > 1 && now.Sub(w.peaks[0].time) >= w.span {
		w.peaks = w.peaks[1:]
	}
	if len(w.peaks) == 0 {
		return recommendation{}
	}
	return w.peaks[0]
}

func (w *window) clear() { w.peaks = nil }

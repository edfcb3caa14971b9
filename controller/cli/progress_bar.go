package cli

import (
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
)

// progressBar is drawn only on a terminal. It ignores a failure to write, which should not end the work.
type progressBar struct {
	page  *display.Page
	drawn time.Time
}

func (b *progressBar) show(label string, done float64) {
	const width = 30
	if !b.page.CanRedraw() || time.Since(b.drawn) < 50*time.Millisecond {
		return
	}
	b.drawn = time.Now()
	full := int(min(done, 1) * width)
	_ = b.page.Overwrite(display.Plain.Sprintf("%-10s", label), display.Busy.Of(strings.Repeat("█", full)),
		display.Faint.Of(strings.Repeat("░", width-full)), display.Plain.Sprintf(" %3.0f%%", 100*min(done, 1)))
}

func (b *progressBar) clear() {
	if !b.drawn.IsZero() {
		b.drawn = time.Time{}
		_ = b.page.Overwrite()
	}
}

// readProgress moves the bar by the bytes that are written to it.
type readProgress struct {
	bar        *progressBar
	read, size int64
}

func (p *readProgress) Write(data []byte) (int, error) {
	if p.read += int64(len(data)); p.size > 0 { // a pipe has no size
		p.bar.show("Reading", float64(p.read)/float64(p.size))
	}
	return len(data), nil
}

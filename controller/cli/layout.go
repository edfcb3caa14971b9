package cli

import (
	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// localTime is how a time in the future is shown.
const localTime = "2006-01-02 15:04 MST"

// unlessZero leaves a table's cell empty for zero.
func unlessZero[N int | float64](v N, format func(float64) string) display.Span {
	if v == 0 {
		return display.Span{}
	}
	return display.Plain.Of(format(float64(v)))
}

func healthSpan(h ebb.Health) display.Span {
	switch h {
	case ebb.HealthServing:
		return display.Good.Of(string(h))
	case ebb.HealthDown:
		return display.Bad.Of(string(h))
	case ebb.HealthDegraded, ebb.HealthExpired:
		return display.Warn.Of(string(h))
	case ebb.HealthAsleep, ebb.HealthStopping:
		return display.Faint.Of(string(h))
	default:
		return display.Busy.Of(string(h))
	}
}

// shortVersion returns "chat@3" for a model version's full name.
func shortVersion(model ebb.Name) string { return string(ebb.Name(model.ID()).At(model.Version())) }

func layWarnings(p *display.Page, message string, notes []string) {
	for _, text := range append([]string{message}, notes...) {
		if text != "" {
			p.Prose(display.Warn.Of("! "), display.Plain.Of(text))
		}
	}
}

func layFailure(p *display.Page, f *ebb.Failure) {
	p.Prose(display.Plain.Of("  "), display.Bad.Of(f.Message))
	for _, written := range f.Log {
		for _, line := range display.Lines(written) {
			p.Line(display.Faint.Of("  | "), display.Plain.Of(line))
		}
	}
}

package agent

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

const (
	// surveyPeriod finds what changes with no replica changing, such as an image pulled by hand.
	surveyPeriod  = 10 * time.Second
	surveyTimeout = 2 * time.Second
)

// keepSurveying is apart from reporting, so that a Docker engine that hangs cannot make the host look lost.
func (a *agent) keepSurveying() {
	for tick := time.Tick(surveyPeriod); ; {
		select {
		case <-tick:
		case <-a.stale:
		case <-a.ctx.Done():
			return
		}
		a.survey()
	}
}

// survey looks at the machine, and has it reported if it has changed.
func (a *agent) survey() {
	a.surveying.Lock()
	defer a.surveying.Unlock()
	ctx, cancel := context.WithTimeout(a.ctx, surveyTimeout)
	defer cancel()
	now := a.cfg.Host.Snapshot(ctx)
	if before := a.machine.Swap(&now); !reflect.DeepEqual(before, &now) {
		wakeup.Nudge(a.changed)
	}
}

func (a *agent) switchGPU(r *http.Request, s wire.GPUSwitch) (wire.Report, error) {
	if err := s.Apply(a.cfg.Host); err != nil {
		return wire.Report{}, err
	}
	a.survey()
	return a.report(r.Context())
}

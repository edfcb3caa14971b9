package cli

import (
	"fmt"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (o statusOptions) lay(p *display.Page, st status) {
	if len(st.Endpoints) == 0 {
		p.Prose(display.Span{}, display.Plain.Of("Nothing is deployed. Declare an ebb_model, an ebb_endpoint and an ebb_deployed_model, "+
			"as in examples/quickstart, and run `terraform apply`."))
		return
	}
	shown := st.deployments
	if p.Terminal && !o.all {
		shown = shown[:min(len(shown), terminalRows)]
	}
	layHeadline(p, st)
	layAttention(p, st, shown)
	if len(shown) > 0 {
		layDeployments(p, st, shown)
	}
	if hidden := len(st.deployments) - len(shown); hidden > 0 {
		p.Line(display.Faint.Sprintf("and %d more, which --all shows", hidden))
	}
	var empty []string
	for _, e := range st.Endpoints {
		if len(e.Deployments) == 0 {
			empty = append(empty, st.names.shortEndpoint(e.Name))
		}
	}
	if len(empty) > maxChoices {
		empty = append(empty[:maxChoices], fmt.Sprintf("and %d more", len(empty)-maxChoices))
	}
	if empty != nil {
		p.Gap()
		p.Prose(display.Faint.Of("Endpoints with no model: "), display.Plain.Of(strings.Join(empty, ", ")))
	}
	layCapacity(p, st.Overview)
}

func layHeadline(p *display.Page, st status) {
	line, separator := []display.Span{display.Bold.Of(display.Count(len(st.deployments), "deployment"))}, ": "
	for _, h := range byUrgency {
		if n := st.count(h); n > 0 {
			line, separator = append(line, display.Plain.Sprintf("%s%d ", separator, n), healthSpan(h)), ", "
		}
	}
	ready, cost := 0, 0.0
	for _, d := range st.deployments {
		ready, cost = ready+d.Ready, cost+d.HourlyCost
	}
	line = append(line, display.Plain.Sprintf(". %s ready", display.Count(ready, "replica")))
	if cost > 0 {
		line = append(line, display.Plain.Sprintf(", at %s an hour", display.Money(cost)))
	}
	p.Line(append(line, display.Plain.Of("."))...)
}

func layAttention(p *display.Page, st status, shown []ebb.DeploymentSummary) {
	p.Gap()
	said := 0
	say := func(d ebb.DeploymentSummary, text string) {
		if said++; said <= maxChoices || len(shown) == len(st.deployments) {
			p.Prose(display.Warn.Sprintf("! %s: ", st.names.shortName(d.Name)), display.Plain.Of(text))
		}
	}
	for _, d := range st.deployments {
		if d.Message != "" && !ended(d.Health) {
			say(d, d.Message)
		}
		if !d.ExpireTime.IsZero() && !ended(d.Health) && d.ExpireTime.Sub(st.Time) < nearExpiry {
			say(d, "it expires "+display.Relative(d.ExpireTime, st.Time)+".")
		}
	}
	if said > maxChoices && len(shown) < len(st.deployments) {
		p.Line(display.Warn.Sprintf("! and %d more", said-maxChoices))
	}
}

func layDeployments(p *display.Page, st status, shown []ebb.DeploymentSummary) {
	var rows [][]display.Span
	for _, d := range shown {
		var title, traffic, expires display.Span
		name := st.names.shortName(d.Name)
		if d.Title != d.Model.ID() && !strings.HasSuffix("/"+name, "/"+d.Title) {
			title = display.Plain.Of(d.Title)
		}
		if d.Percent != 100 {
			traffic = display.Plain.Sprintf("%d%%", d.Percent)
		}
		if !d.ExpireTime.IsZero() {
			expires = display.Plain.Of(display.Relative(d.ExpireTime, st.Time))
		}
		rows = append(rows, []display.Span{
			display.Plain.Of(name), display.Plain.Of(shortVersion(d.Model)), healthSpan(d.Health),
			display.Plain.Sprintf("%d/%d", d.Ready, d.Target), display.Plain.Of(bounds(d)), traffic,
			unlessZero(d.Load.Requests, display.Number), unlessZero(d.Load.Errors+d.Load.Refusals, display.Number),
			unlessZero(d.Load.Latency.P95, display.Seconds), unlessZero(d.Load.Queued, display.Number),
			unlessZero(d.HourlyCost, display.Money), expires, title,
		})
	}
	p.Gap()
	p.Table([]display.Column{
		{Title: "NAME"}, {Title: "MODEL"}, {Title: "STATE"}, {Title: "READY", Right: true}, {Title: "RANGE", Right: true},
		{Title: "SPLIT", Right: true, Optional: true}, {Title: "REQ/S", Right: true}, {Title: "FAIL/S", Right: true, Optional: true},
		{Title: "P95", Right: true}, {Title: "QUEUE", Right: true}, {Title: "COST/H", Right: true, Optional: true},
		{Title: "EXPIRES", Optional: true}, {Title: "DISPLAY NAME", Optional: true},
	}, rows)
}

func bounds(d ebb.DeploymentSummary) string {
	if d.Min == d.Max {
		return fmt.Sprint(d.Min)
	}
	return fmt.Sprintf("%d-%d", d.Min, d.Max)
}

func layCapacity(p *display.Page, o ebb.Overview) {
	var pools, quotas [][]display.Span
	for _, pool := range o.Pools {
		replicas := display.Plain.Sprintf("%d", pool.Replicas)
		if pool.MaxReplicas > 0 {
			replicas = usedOf(float64(pool.Replicas), float64(pool.MaxReplicas))
		}
		pools = append(pools, append(display.Spans(pool.Name.ID(), string(pool.Kind)),
			replicas, unlessZero(pool.VCPUs, display.Number), unlessZero(pool.GPUs, display.Number), unlessZero(pool.HourlyCost, display.Money)))
	}
	for _, q := range o.Quotas {
		quotas = append(quotas, append(display.Spans(q.Project, q.Resource), usedOf(q.Used, q.Limit)))
	}
	if pools != nil {
		p.Gap()
		p.Table([]display.Column{
			{Title: "POOL"}, {Title: "KIND"}, {Title: "REPLICAS", Right: true}, {Title: "VCPUS", Right: true},
			{Title: "GPUS", Right: true, Optional: true}, {Title: "COST/H", Right: true, Optional: true},
		}, pools)
	}
	if quotas != nil {
		p.Gap()
		p.Table([]display.Column{{Title: "PROJECT"}, {Title: "QUOTA"}, {Title: "USED", Right: true}}, quotas)
	}
}

func usedOf(used, limit float64) display.Span {
	tone := display.Plain
	if used >= limit {
		tone = display.Warn
	}
	return tone.Of(display.Number(used) + "/" + display.Number(limit))
}

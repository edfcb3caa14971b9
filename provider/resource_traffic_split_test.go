package provider_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const splitAddress = "ebb_traffic_split.chat"

func coloured(label string, lines ...string) string {
	return model(label, "-tag", label) + deployment(label, lines...)
}

func share(label string, percent int) string {
	return fmt.Sprintf("{ deployed_model = ebb_deployed_model.%s.id, percent = %d },", label, percent)
}

func split(shares, lifecycle string) string {
	return fmt.Sprintf("resource \"ebb_traffic_split\" \"chat\" {\n endpoint = ebb_endpoint.chat.id\n targets = [%s]\n %s\n}\n", shares, lifecycle)
}

func (w world) traffic() ebb.TrafficSplit {
	return rigtest.Must(client.Get[ebb.Endpoint](w.t.Context(), w.Client, chat))(w.t).Traffic
}

func TestCanaryFromCreationToPromotionLosesNoRequest(t *testing.T) {
	w := start(t)
	both := endpoint + coloured("blue") + coloured("green")
	canary := both + split(share("blue", 90)+share("green", 10), createBeforeDestroy)
	begin, end := w.underLoad()
	w.run(
		resource.TestStep{Config: canary, Check: do(func() {
			if got := w.traffic().Targets; len(got) != 2 || got[0].Percent != 90 || got[1].Percent != 10 {
				t.Errorf("the split is %+v", got)
			}
		})},
		importsCleanly(splitAddress),
		resource.TestStep{
			PreConfig: func() { // changed outside
				targets := w.traffic().Targets
				targets[0].Percent, targets[1].Percent = 50, 50
				rigtest.Must(w.SetTrafficSplit(t.Context(), chat, ebb.TrafficSplit{Targets: targets}))(t)
				begin()
			},
			Config: canary, ConfigPlanChecks: plans(splitAddress, plancheck.ResourceActionUpdate),
		},
		resource.TestStep{Config: both + split(share("blue", 0)+share("green", 100), createBeforeDestroy), Check: w.answers("green")},
		importsCleanly(splitAddress),
		resource.TestStep{Config: endpoint + coloured("red") + split(share("red", 100), createBeforeDestroy), Check: w.answers("red")},
		resource.TestStep{ // the old instance's delete comes last, and must not release the new one's claim
			Taint: []string{splitAddress}, Config: endpoint + coloured("red") + split(share("red", 100), createBeforeDestroy),
			Check: do(func() {
				if w.traffic().Owner == "" {
					t.Error("nothing manages the split")
				}
			}),
		},
		resource.TestStep{Config: endpoint + coloured("red"), Check: all(end, w.answers("red"))},
	)
}

func TestReplacingAServingDeploymentUnderASplitIsRefusedWithTheFix(t *testing.T) {
	w := start(t)
	config := func(lines ...string) string {
		return endpoint + coloured("blue", lines...) + split(share("blue", 100), "")
	}
	w.run(
		resource.TestStep{Config: config()},
		resource.TestStep{Config: config("spot = true"), ExpectError: says("still gets 100%", "create_before_destroy")},
		resource.TestStep{Config: config(), Check: w.answers("blue")},
	)
}

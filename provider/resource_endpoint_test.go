package provider_test

import (
	"regexp"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
)

func TestEndpointUpdatesInPlaceAndComesBackIfDeleted(t *testing.T) {
	w := start(t)
	const address = "ebb_endpoint.chat"
	tuned := `
resource "ebb_endpoint" "chat" {
  name              = "chat"
  description       = "for the help desk"
  inference_timeout = "1800s"
  max_request_bytes = 1024
}`
	w.run(
		resource.TestStep{
			Config: `resource "ebb_endpoint" "chat" { dedicated = false }`,
			Check:  resource.TestMatchResourceAttr(address, "name", regexp.MustCompile(`^[1-9][0-9]{8}$`)),
		},
		importsCleanly(address),
		resource.TestStep{
			Config: endpoint, ConfigPlanChecks: plans(address, plancheck.ResourceActionReplace),
			Check: all(has(address, "url", w.Address+"/v1/"+string(chat)), has(address, "dedicated", "true")),
		},
		resource.TestStep{Config: tuned, ConfigPlanChecks: plans(address, plancheck.ResourceActionUpdate)},
		importsCleanly(address),
		resource.TestStep{
			PreConfig: func() {
				if err := w.Delete(t.Context(), chat); err != nil {
					t.Fatal(err)
				}
			},
			Config: tuned, ConfigPlanChecks: plans(address, plancheck.ResourceActionCreate),
		},
	)
}

package provider_test

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
)

func TestHostsPoolUpdatesInPlaceAndImports(t *testing.T) {
	config := func(hosts string) string {
		return "resource \"ebb_pool\" \"p\" {\n name = \"basement\"\n hosts = " + hosts + "\n}"
	}
	start(t).run(
		resource.TestStep{Config: config(`{ lost_after = "10ms" }`), ExpectError: says("must be at least 1s")},
		resource.TestStep{Config: config(`{}`)},
		importsCleanly("ebb_pool.p"),
		resource.TestStep{Config: config(`{ lost_after = "120s" }`), Check: has("ebb_pool.p", "hosts.lost_after", "120s")},
		resource.TestStep{Config: config(`{ lost_after = "2m" }`), PlanOnly: true},
	)
}

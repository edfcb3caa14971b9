package hosts

import (
	"reflect"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/stored"
)

func TestFixtureRecordsLoseNoField(t *testing.T) {
	stored.Fields(t, "pool_records.host", reflect.TypeFor[document]())
}

package gce

import (
	"reflect"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/stored"
)

func TestFixtureRecordsLoseNoField(t *testing.T) {
	stored.Fields(t, "pool_records.vm", reflect.TypeFor[record]())
	stored.Fields(t, "pool_records.zones", reflect.TypeFor[[]use]())
}

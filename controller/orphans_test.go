package controller

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestAnOrphanCountsForAsLongAsSweepsFindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		orphans := countOrphans(new(pooltest.Records), time.Second)
		sweep := func(wantAfter string, vms ...string) {
			t.Helper()
			for _, name := range vms {
				if may, err := orphans.MayRemove(t.Context(), ebb.Stray{Kind: ebb.StrayVM, ID: name}); !may || err != nil {
					t.Fatalf("it may not be removed: %v", err)
				}
			}
			time.Sleep(20 * time.Second)
			page, err := testutil.CollectAndFormat(orphans.collector(), expfmt.TypeTextPlain, "ebb_orphans")
			if !strings.Contains(string(page), `ebb_orphans{kind="vm"} `+wantAfter) {
				t.Errorf("want %s, got %s %v", wantAfter, page, err)
			}
		}
		sweep("2", "deleted", "stuck")
		sweep("1", "stuck")
		sweep("0")
	})
}

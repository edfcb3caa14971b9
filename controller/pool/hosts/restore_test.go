package hosts_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestWhatCameAfterTheBackupStaysUntilTheRestoreIsConfirmed(t *testing.T) {
	t.Parallel()
	f := open(t)
	old := f.join("old")
	backup := f.records.Copy()
	f.run("a")
	young := f.join("young")
	f.run("b")

	f.Close()
	f.records.Restore(backup)
	f.reopen()
	for range 2 { // the second round of reports shows that the first ended nothing
		f.records.Restore(f.records.Copy())
		rigtest.Eventually(t, func() error {
			if spared := f.records.Spared(); !slices.Equal(spared, []string{"host young", "replica a", "replica b"}) {
				return fmt.Errorf("spared %q", spared)
			}
			return nil
		})
	}

	f.records.Confirm()
	old.awaitEmpty()
	rigtest.Contains(t, young.failure(), "was removed or replaced")
}

func TestReplicasServeWhileNothingCanBeRecorded(t *testing.T) {
	t.Parallel()
	f := open(t)
	f.join("one")
	quick := func(s *pool.Spec) { s.Settings.Hosts = &ebb.HostsPool{LostAfter: ebb.Duration(10 * time.Second)} }
	status := f.run("a", quick)
	f.records.Fail(errors.New("the database is away"))
	rigtest.Contains(t, fmt.Sprint(f.Launch(t.Context(), spec(t, "b", quick))), "the database is away")
	rigtest.Must(f.ask(status.Address))(t)
	f.records.Fail(nil)
	f.run("b", quick)
}

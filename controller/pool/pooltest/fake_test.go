package pooltest

import (
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
)

func TestFakeMeetsTheContract(t *testing.T) {
	Contract(t, Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			f := &Fake{}
			t.Cleanup(f.Close)
			return f, func() pool.Pool { return f }
		},
		Serves: Container("serves"), Crashes: Container(Crashes), Missing: Container(Missing),
	})
}

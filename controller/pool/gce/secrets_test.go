package gce_test

import (
	"encoding/json"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestAVMGetsTheLatestValueFromItsAgentAndNoneInItsMetadata(t *testing.T) {
	const first, second = "first-7f3a9c1e", "second-51d2c0de"
	s := startStack(t, gcetest.Pool())
	name := s.Secret("token", first)
	s.wanted.Model = s.ModelWithToken("private", name).VersionName
	asked, rotated := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(asked)
		<-rotated
	})
	s.cloud.Set(func(c *gcetest.Conditions) {
		c.Intercept = func(call gcetest.Call) gcetest.Fault {
			if call.Method == gcetest.Insert {
				hold()
			}
			return gcetest.Fault{}
		}
	})
	op, err := s.Deploy(t.Context(), s.endpoint, s.wanted, 0)
	<-asked
	s.Stop(os.Kill)
	s.Resume()
	s.Rotate(name, second)
	close(rotated)
	rigtest.Must(s.Finish(op, err))(t)

	if got := s.Ask(s.endpoint).Env["TOKEN"]; got != second {
		t.Errorf("the server has %q", got)
	}
	vm := string(rigtest.Must(json.Marshal(s.awaitVMs(1)))(t))
	if files := rigtest.FilesWith(t, s.DataDir, first, second); len(files) > 0 || strings.Contains(vm, first) || strings.Contains(vm, second) {
		t.Errorf("values are in %v, or in %s", files, vm)
	}
}

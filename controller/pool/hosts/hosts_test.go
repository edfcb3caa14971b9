package hosts_test

import (
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestMeetsTheContract(t *testing.T) {
	t.Parallel()
	pooltest.Contract(t, pooltest.Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			f := open(t)
			f.join("one")
			f.join("two")
			return f.Pool, f.reopen
		},
		Serves: server(t), Crashes: server(t, "-crash", "out of memory"), Missing: ebb.Container{Command: []string{"no-such-program"}},
	})
}

func TestRestartsOfEitherSideKeepTheSameServer(t *testing.T) {
	t.Parallel()
	f := open(t)
	m := f.join("one")
	address := f.run("a").Address
	before := rigtest.Must(f.ask(address))(t)

	must(t, m.stop())
	f.reopen() // with no agent to ask
	for status := range f.Watch(t.Context(), "a") {
		if status.Phase != pool.Ready {
			t.Errorf("its first status is %+v", status)
		}
		break
	}
	answered := make(chan error)
	var after int
	go func() {
		var err error
		after, err = f.ask(address) // waits for the agent
		answered <- err
	}()
	m.cfg.Controller, m.cfg.JoinToken = "", ""
	m.start()
	if err := <-answered; err != nil || after != before {
		t.Errorf("process %d answered (%v), want %d", after, err, before)
	}
}

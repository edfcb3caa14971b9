package wire_test

import (
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
)

// deaf is a connection to a server that has stopped reading.
type deaf struct{ net.Conn }

func (deaf) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestEarlyAnswerReachesACallerThatIsStillSending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, near := net.Pipe()
		far, server := net.Pipe()
		go wire.Splice(near, deaf{far})
		_, _ = io.WriteString(caller, "a large request")
		synctest.Wait()
		go func() {
			_, _ = io.WriteString(server, "413")
			_ = server.Close()
		}()
		if answer, err := io.ReadAll(caller); err != nil || string(answer) != "413" {
			t.Errorf("got %q, %v", answer, err)
		}
	})
}

func TestCallerThatLeavesClosesTheServersConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, near := net.Pipe()
		far, server := net.Pipe()
		go wire.Splice(near, far)
		_ = caller.Close()
		if _, err := server.Read(make([]byte, 1)); err == nil {
			t.Error("the server's connection is open")
		}
	})
}

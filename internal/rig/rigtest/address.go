package rigtest

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"testing"
)

// FreeAddress returns a loopback address for a server that will be restarted. Its port is below those of replicas
// and of outgoing connections, one of which could take it meanwhile.
func FreeAddress(t testing.TB) (address string) {
	t.Helper()
	Eventually(t, func() error {
		address = net.JoinHostPort("127.0.0.1", strconv.Itoa(10000+rand.IntN(10000)))
		// A child that was forked now would hold the port until it execs.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return address
}

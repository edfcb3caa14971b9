package upstream

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// unacknowledged returns how many bytes written to a socket its peer has not acknowledged, or 0 if that is unknown.
func unacknowledged(socket syscall.RawConn) (n int64) {
	_ = socket.Control(func(fd uintptr) {
		if queued, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ); err == nil {
			n = int64(queued)
		}
	})
	return n
}

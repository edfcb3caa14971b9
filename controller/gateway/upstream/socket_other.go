//go:build !linux

package upstream

import "syscall"

// unacknowledged returns 0 for unknown: only Linux keeps the count once a connection has been reset.
func unacknowledged(syscall.RawConn) int64 { return 0 }

package main

import (
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"
)

// dial says whether a connection to an address can be made, from a socket that is bound to a device if one is named.
func dial(w http.ResponseWriter, r *http.Request) {
	timeout, _ := time.ParseDuration(r.FormValue("timeout"))
	dialer := net.Dialer{Timeout: timeout, Control: func(_, _ string, c syscall.RawConn) (err error) {
		if device := r.FormValue("device"); device != "" {
			check(c.Control(func(fd uintptr) { err = syscall.BindToDevice(int(fd), device) }))
		}
		return err
	}}
	conn, err := dialer.Dial("tcp", r.FormValue("address"))
	if err != nil {
		fmt.Fprint(w, err)
		return
	}
	check(conn.Close())
	fmt.Fprint(w, "connected")
}

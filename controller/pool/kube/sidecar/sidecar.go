// Package sidecar is what ebb does inside a replica's Pod: it fetches the artifact, and then runs beside the server.
//
// There it is the replica's witness, measures the server's CPU use, and holds back an eviction's SIGTERM until the
// controller has drained the replica. None of that takes a token, a privilege or an add-on in the cluster.
package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/witness"
)

// The Pod's ports that the sidecar takes.
const (
	WitnessPort = 28471
	ControlPort = 28472
)

// The routes on ControlPort. The replica's ID follows each, so that a call to an address that has changed hands fails.
const (
	HoldRoute    = "/hold/"    // the server's preStop hook
	HeldRoute    = "/held/"    // answers once that has been called
	ReleaseRoute = "/release/" // ends the hold, now or when it comes
	UsageRoute   = "/usage/"
)

// Usage is the reply of UsageRoute.
type Usage struct {
	CPUSeconds float64 `json:"cpu_seconds"`
}

// Config says which replica a sidecar belongs to.
type Config struct {
	Replica    string
	ServerPort int
	Hold       time.Duration // the longest that SIGTERM is held back
	Deadline   time.Time     // no hold lasts beyond it; zero is never
}

// Run serves until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(WitnessPort))
	if err != nil {
		return err
	}
	defer listener.Close()
	go witness.Serve(listener, cfg.Replica)

	server := &http.Server{Addr: ":" + strconv.Itoa(ControlPort), Handler: cfg.Handler(), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Handler serves the routes.
func (c Config) Handler() http.Handler {
	held, released := make(chan struct{}), make(chan struct{})
	hold, release := sync.OnceFunc(func() { close(held) }), sync.OnceFunc(func() { close(released) })
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+ReleaseRoute+c.Replica, func(http.ResponseWriter, *http.Request) { release() })
	mux.HandleFunc("GET "+HeldRoute+c.Replica, func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-held:
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("GET "+HoldRoute+c.Replica, func(_ http.ResponseWriter, r *http.Request) {
		hold()
		select {
		case <-released:
		case <-time.After(c.patience()):
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("GET "+UsageRoute+c.Replica, func(w http.ResponseWriter, _ *http.Request) {
		pids, err := process.Pids() // the Pod's containers share one list of processes
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		var usage Usage
		for _, pid := range slices.DeleteFunc(pids, func(pid int32) bool { return int(pid) == os.Getpid() }) {
			usage.CPUSeconds += supervisor.ProcessCPUSeconds(int(pid))
		}
		_ = json.NewEncoder(w).Encode(usage) // it fails only if the caller has left
	})
	return mux
}

// patience returns how long to hold. A server that takes no connections has nothing to drain.
func (c Config) patience() time.Duration {
	conn, err := net.DialTimeout("tcp", "127.0.0.1:"+strconv.Itoa(c.ServerPort), time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return 0
	} else if err == nil {
		_ = conn.Close()
	}
	if c.Deadline.IsZero() {
		return c.Hold
	}
	return min(c.Hold, time.Until(c.Deadline))
}

// Command server is the model server in the test image. Its first argument says how it behaves.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
)

func main() {
	mode := append(os.Args, "")[1]
	if mode == "exists" { // an exec probe
		_, err := os.Stat(os.Args[2])
		check(err)
		return
	}
	log.SetFlags(0)
	log.Print("loading")
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	address := ":" + os.Getenv("AIP_HTTP_PORT")
	switch mode {
	case "crash":
		os.Exit(3)
	case "hog":
		runtime.KeepAlive(bytes.Repeat([]byte{1}, 1<<30))
	case "pause": // a Pod's first process
		<-terminated
		return
	case "loopback":
		address = "127.0.0.1" + address
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
	}
	go func() {
		<-terminated
		log.Print("terminated")
		os.Exit(0)
	}()

	http.HandleFunc("GET /", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("POST /", func(w http.ResponseWriter, _ *http.Request) {
		weights, _ := os.ReadFile(os.Getenv("AIP_STORAGE_URI") + "/model.safetensors") // empty without an artifact
		check(json.NewEncoder(w).Encode(struct {
			Predictions []string `json:"predictions"`
			Args, Env   []string
		}{[]string{string(weights)}, os.Args, os.Environ()}))
	})
	http.HandleFunc("GET /read", func(w http.ResponseWriter, r *http.Request) {
		content, err := os.ReadFile(r.FormValue("file"))
		fmt.Fprint(w, string(content), err)
	})
	http.HandleFunc("GET /write", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, os.WriteFile(r.FormValue("file"), nil, 0o600))
	})
	http.HandleFunc("GET /dial", dial)
	var metrics atomic.Value
	http.HandleFunc("GET /export", func(_ http.ResponseWriter, r *http.Request) { metrics.Store(r.FormValue("page")) })
	http.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, cmp.Or(metrics.Load(), "")) })
	http.HandleFunc("GET /log", func(_ http.ResponseWriter, r *http.Request) { fmt.Println(r.FormValue("line")) })
	http.HandleFunc("GET /flood", func(http.ResponseWriter, *http.Request) {
		fmt.Print(strings.Repeat(strings.Repeat("x", 1023)+"\n", 35<<10))
	})
	http.HandleFunc("GET /burn", func(http.ResponseWriter, *http.Request) {
		go func() {
			for {
			}
		}()
	})
	check(http.ListenAndServe(address, nil))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

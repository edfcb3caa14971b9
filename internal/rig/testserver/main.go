// Command testserver is a model server for tests. It misbehaves as its flags say, and dies at once on SIGTERM.
// A cue is a file: the flag takes effect while, or once, that file exists.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	tag        = flag.String("tag", "", "a word to put in every reply")
	startDelay = flag.Duration("start-delay", 0, "wait this long before listening")
	startCue   = flag.String("start-cue", "", "wait for this cue before listening")
	crash      = flag.String("crash", "", "log this and exit with status 3")
	sickCue    = flag.String("sick-cue", "", "fail the health route during this cue")
	burnCue    = flag.String("burn-cue", "", "keep one core busy during this cue")
	stubborn   = flag.Bool("ignore-sigterm", false, "have to be killed")
	daemon     = flag.String("daemon", "", "leave a daemon behind, which writes its process ID to this file")
	isDaemon   = flag.Bool("is-daemon", false, "be that daemon")
	flood      = flag.Int("flood", 0, "log this many megabytes at the start")
	metricsCue = flag.String("metrics-cue", "", "serve a metrics page, which has no end during this cue")
	sink       = flag.Bool("sink", false, "discard each body unparsed, and reply with as many bytes as the header Reply-Bytes says")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *stubborn || *isDaemon {
		signal.Ignore(syscall.SIGTERM)
	}
	if *isDaemon {
		check(os.WriteFile(*daemon, []byte(strconv.Itoa(os.Getpid())), 0o600))
		time.Sleep(time.Hour)
		return
	}
	if *daemon != "" {
		// In a session of its own, with no parent and no environment: as lost as a process can get.
		cmd := exec.Command("/bin/sh", "-c", `"$0" -is-daemon -daemon "$1" &`, os.Args[0], *daemon)
		cmd.Env, cmd.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
		check(cmd.Run())
	}

	log.Print("loading ", *tag)
	floodLog(*flood)
	if *crash != "" {
		log.Print(*crash)
		os.Exit(3)
	}
	time.Sleep(*startDelay)
	await(*startCue)
	if *burnCue != "" {
		go burn()
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+os.Getenv("AIP_HEALTH_ROUTE"), health)
	if route := os.Getenv("AIP_PREDICT_ROUTE"); route != "" {
		mux.HandleFunc("POST "+route, handler())
	}
	if *metricsCue != "" {
		mux.HandleFunc("GET /metrics", metrics)
	}
	log.Print("listening")
	check((&http.Server{Addr: "127.0.0.1:" + os.Getenv("AIP_HTTP_PORT"), Handler: mux, ReadHeaderTimeout: time.Minute}).ListenAndServe())
}

func health(w http.ResponseWriter, _ *http.Request) {
	if cued(*sickCue) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func metrics(w http.ResponseWriter, _ *http.Request) {
	_, err := fmt.Fprintln(w, "vllm:num_requests_waiting 0")
	for filler := strings.Repeat("other 1\n", 8<<10); err == nil && cued(*metricsCue); {
		_, err = fmt.Fprint(w, filler)
	}
}

func floodLog(megabytes int) {
	for range megabytes * 1024 {
		fmt.Println(strings.Repeat("x", 1023))
	}
}

func handler() http.HandlerFunc {
	if *sink {
		return swallow
	}
	return predict
}

// predict echoes the instances and says who answered, or streams events if asked to.
func predict(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Instances  []json.RawMessage
		Parameters struct {
			Arrived string // a cue to give on arrival
			Await   string // a cue to wait for before answering, or after a stream's first event
			Log     string
			Flood   int // megabytes to log
			script
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p := request.Parameters
	if p.Log != "" {
		log.Print(p.Log)
	}
	floodLog(p.Flood)
	if p.Arrived != "" {
		check(os.WriteFile(p.Arrived, []byte(strconv.Itoa(os.Getpid())), 0o600))
	}
	if p.Events > 0 {
		p.stream(w, r, p.Await)
		return
	}
	await(p.Await)

	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // it fails only if the caller has left
		Predictions []json.RawMessage `json:"predictions"`
		Server      identity          `json:"server"`
	}{request.Instances, identify()})
}

type identity struct {
	PID  int               `json:"pid"`
	Tag  string            `json:"tag"`
	Args []string          `json:"args"`
	Env  map[string]string `json:"env"`
	Dir  string            `json:"dir"`
}

func identify() identity {
	dir, err := os.Getwd()
	check(err)
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return identity{os.Getpid(), *tag, flag.Args(), env, dir}
}

func burn() {
	for {
		await(*burnCue)
	}
}

func cued(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func await(cue string) {
	for cue != "" && !cued(cue) {
		time.Sleep(5 * time.Millisecond)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

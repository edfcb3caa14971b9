package main

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// script describes a stream of server-sent events. Each holds the time of its sending, and [DONE] follows the last.
type script struct {
	Events     int
	IntervalMS int
}

func (s script) stream(w http.ResponseWriter, r *http.Request, cue string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for range s.Events {
		fmt.Fprintf(w, "data: %d\n\n", time.Now().UnixNano())
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		await(cue)
		select {
		case <-time.After(time.Duration(s.IntervalMS) * time.Millisecond):
		case <-r.Context().Done():
			return
		}
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

type block [256 << 10]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// swallow costs as little as a server can that reads a whole body before it answers.
func swallow(w http.ResponseWriter, r *http.Request) {
	b := blocks.Get().(*block)
	defer blocks.Put(b)
	for err := error(nil); err == nil; {
		_, err = r.Body.Read(b[:])
	}
	size, err := strconv.Atoi(r.Header.Get("Reply-Bytes"))
	if err != nil {
		fmt.Fprint(w, `{"predictions": []}`)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for ; size > 0 && err == nil; size -= len(b) {
		_, err = w.Write(b[:min(size, len(b))])
	}
}

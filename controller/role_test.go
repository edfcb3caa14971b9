package controller

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestCallThatReachesTheLastLeaderIsAnsweredByTheNext(t *testing.T) {
	held := make(chan struct{})
	start := func() (*controller, *url.URL) {
		c := &controller{cfg: Config{Log: slog.New(slog.DiscardHandler)}, peers: newPeers(nil)}
		c.role.Store(&role{replaced: make(chan struct{})})
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if len(r.Header.Values(forwardedHeader)) == maxForwards {
				close(held)
			}
			c.manage(w, r)
		}))
		t.Cleanup(server.Close)
		return c, rigtest.Must(url.Parse(server.URL))(t)
	}
	last, lastURL := start()
	next, nextURL := start()
	last.setRole(&role{leader: nextURL})
	next.setRole(&role{leader: lastURL}) // as it is until it has adopted what runs
	go func() {
		<-held
		next.setRole(&role{term: &term{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(rigtest.Must(io.ReadAll(r.Body))(t))
		})}})
	}()

	reply := httptest.NewRecorder()
	next.manage(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("the command")))
	rigtest.Contains(t, reply.Body.String(), "the command")
}

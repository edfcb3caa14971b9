package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
)

// conversation returns the body of a chat's nth request, which repeats all the earlier turns.
func conversation(topic, n int) string {
	turns := make([]string, n)
	for i := range turns {
		turns[i] = fmt.Sprintf(`{"role":"user","content":"%s"}`, strings.Repeat(fmt.Sprint(topic, " ", i, " "), 50))
	}
	return fmt.Sprintf(`{"seed":%d,"messages":[%s]}`, n, strings.Join(turns, ","))
}

func (w *world) fleet(n int, answer http.HandlerFunc) (replicas []gateway.Replica) {
	for i := range n {
		replicas = append(replicas, w.replica(fmt.Sprint("r", i), answer))
	}
	w.serve(replicas...)
	return replicas
}

func TestConversationsSpreadOutAndEachStaysOnItsReplica(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		replicas := w.fleet(4, answers)
		homes, used := map[int]string{}, map[string]bool{}
		for turn := 1; turn <= 6; turn++ {
			for topic := range 7 {
				from := w.post(url+"/chat/completions", conversation(topic, turn)).want(t, http.StatusOK).from()
				if turn == 1 {
					homes[topic], used[from] = from, true
				}
				equal(t, fmt.Sprint("turn ", turn, " of topic ", topic), from, homes[topic])
			}
			replicas = append(replicas, w.replica(fmt.Sprint("added", turn), answers))
			w.serve(replicas...)
		}
		equal(t, "replicas in use", len(used), 4)
	})
}

func TestCompletionsGoToTheLongestPrefix(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		shared := strings.Repeat("You are helpful. ", 50)
		complete := func(prompt string) string {
			return w.post(url+"/completions", `{"prompt":"`+prompt+`"}`).want(t, http.StatusOK).from()
		}
		a, b := w.replica("a", takes(time.Second)), w.replica("b", answers)
		w.set(gateway.Deployment{MaxConcurrency: 1}, a)
		busy := w.start(w.request(http.MethodPost, url+"/completions", `{"prompt":"`+shared+strings.Repeat("a", 500)+`"}`))
		w.set(gateway.Deployment{MaxConcurrency: 1}, a, b)
		equal(t, "while the replica with the prefix is full", complete(shared+strings.Repeat("b", 500)), "b")
		(<-busy).want(t, http.StatusOK)
		for _, id := range []string{"a", "a", "b", "b"} {
			equal(t, "served by", complete(shared+strings.Repeat(id, 900)), id)
		}
	})
}

func TestPopularPrefixSpillsOverAtTheLoadBound(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		replicas := w.fleet(4, takes(time.Minute))
		for n := 1; n <= 80; n++ {
			w.start(w.request(http.MethodPost, url+"/chat/completions", conversation(0, 3)))
			for _, r := range replicas {
				if load, bound := w.InFlight(first, r.ID), (5*n+15)/16; load > bound {
					t.Fatalf("of %d requests, %s has %d, which is above 1.25 × the mean rounded up", n, r.ID, load)
				}
			}
		}
		equal(t, "in flight", len(w.visits()), 80)
	})
}

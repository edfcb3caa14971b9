// Command queue-worker counts the words of each message on a Pub/Sub subscription, and writes the counts to a folder.
// It has no predict route. After SIGTERM it takes no more messages, but finishes the one that it has.
package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/api/option"
	"google.golang.org/api/pubsub/v1"
)

// lease is how long a message is ours before Pub/Sub delivers it again. Keep termination_grace_period above it.
const lease = time.Minute

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: queue-worker projects/PROJECT/subscriptions/ID FOLDER")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(subscription, folder string) error {
	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(running, func() { log.Print("stopping") })

	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	var options []option.ClientOption
	if host := os.Getenv("PUBSUB_EMULATOR_HOST"); host != "" {
		options = append(options, option.WithEndpoint("http://"+host+"/"), option.WithHTTPClient(http.DefaultClient))
	}
	service, err := pubsub.NewService(context.Background(), options...)
	if err != nil {
		return err
	}
	if port := os.Getenv("AIP_HTTP_PORT"); port != "" {
		go serveHealth(port)
	}

	w := worker{service.Projects.Subscriptions, subscription, folder}
	for running.Err() == nil {
		if err := w.next(running); err != nil && running.Err() == nil {
			log.Print(err) // a message that was not acknowledged comes again
			select {
			case <-time.After(time.Second):
			case <-running.Done():
			}
		}
	}
	return nil
}

// serveHealth tells Ebb that the worker is ready.
func serveHealth(port string) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	log.Fatal((&http.Server{Addr: "127.0.0.1:" + port, Handler: mux, ReadHeaderTimeout: time.Minute}).ListenAndServe())
}

type worker struct {
	queue        *pubsub.ProjectsSubscriptionsService
	subscription string
	folder       string
}

// next waits for a message and handles it. SIGTERM ends the wait, but not the handling.
func (w worker) next(running context.Context) error {
	reply, err := w.queue.Pull(w.subscription, &pubsub.PullRequest{MaxMessages: 1}).Context(running).Do()
	if err != nil {
		return fmt.Errorf("pull: %w", err)
	}
	if len(reply.ReceivedMessages) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(running), lease)
	defer cancel()
	message, ids := reply.ReceivedMessages[0].Message, []string{reply.ReceivedMessages[0].AckId}

	extension := &pubsub.ModifyAckDeadlineRequest{AckIds: ids, AckDeadlineSeconds: int64(lease.Seconds())}
	if _, err := w.queue.ModifyAckDeadline(w.subscription, extension).Context(ctx).Do(); err != nil {
		return fmt.Errorf("lease message %s: %w", message.MessageId, err)
	}
	if err := w.countWords(message); err != nil {
		return fmt.Errorf("handle message %s: %w", message.MessageId, err)
	}
	// Acknowledged last: until then the message is part of the backlog, which keeps this replica running.
	if _, err := w.queue.Acknowledge(w.subscription, &pubsub.AcknowledgeRequest{AckIds: ids}).Context(ctx).Do(); err != nil {
		return fmt.Errorf("acknowledge message %s: %w", message.MessageId, err)
	}
	log.Printf("finished message %s", message.MessageId)
	return nil
}

// countWords stands where a model would. Its file is named after the message, so a second delivery does no harm.
func (w worker) countWords(message *pubsub.PubsubMessage) error {
	text, err := base64.StdEncoding.DecodeString(message.Data)
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for word := range strings.FieldsSeq(strings.ToLower(string(text))) {
		counts[word]++
	}
	result, err := json.Marshal(counts)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.folder, url.PathEscape(message.MessageId)+".json"), result, 0o644)
}

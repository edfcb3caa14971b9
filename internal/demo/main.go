// Command demo shows Ebb's main job: apply, predict, scale up, scale to zero, wake and destroy.
// It runs in the repository's root after `make build`, and takes the path of a Terraform CLI.
// With STAY set it goes on sending waves of load in place of destroying, so that the dashboard can be explored.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	endpoint = ebb.Name("projects/default/locations/local/endpoints/langid")
	request  = `{"instances": ["The tide is going out", "La marée descend", "Das Wasser geht zurück"]}`
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo TERRAFORM")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

func run(terraform string) (err error) {
	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not skip the clean-up
	interruptible, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(interruptible, 5*time.Minute, errors.New("it took more than five minutes"))
	defer cancel()

	s, err := newStage(terraform)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	type step struct {
		title string
		run   func(context.Context) error
	}
	steps := []step{
		{"Start a controller, with its clock sped up: a 1 s tick and a 10 s window", s.startController},
		{"terraform apply examples/quickstart", s.apply},
		{"Predict", func(ctx context.Context) error { return s.show(ctx, http.StatusOK) }},
		{"Send more and more load; each replica is meant for 10 requests a second", s.load},
		{"Stop. Replicas fall with the window, and to zero after 15 s without traffic", func(ctx context.Context) error { return s.await(ctx, 0) }},
		{"A request at zero is refused, and starts the wake", func(ctx context.Context) error { return s.show(ctx, http.StatusTooManyRequests) }},
		{"Try again once it is awake", func(ctx context.Context) error { return errors.Join(s.await(ctx, 1), s.show(ctx, http.StatusOK)) }},
		{"terraform destroy", s.destroy},
	}
	if os.Getenv("STAY") != "" {
		steps[len(steps)-1] = step{"Send waves of load until Ctrl-C", func(context.Context) error { return s.stay(interruptible) }}
	}
	for _, step := range steps {
		fmt.Printf("\n== %s\n", step.title)
		if err := step.run(ctx); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	fmt.Println("\nDone. The README shows the same steps by hand.")
	return nil
}

// stay returns nil when ctx ends, which is how it is meant to.
func (s *stage) stay(ctx context.Context) (err error) {
	fmt.Println("Dashboard:", s.link)
	for err == nil {
		if err = s.load(ctx); err == nil {
			err = s.await(ctx, 1)
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the call was only cut short
	}
	return err
}

func (s *stage) predict(ctx context.Context) (*http.Response, string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.client.EndpointURL(endpoint)+":predict", strings.NewReader(request))
	if err != nil {
		return nil, "", err
	}
	req.Header.Set("Authorization", "Bearer "+s.token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, strings.TrimSpace(string(body)), err
}

func (s *stage) show(ctx context.Context, want int) error {
	resp, body, err := s.predict(ctx) //nolint:bodyclose // predict has closed it
	if err != nil {
		return err
	}
	fmt.Printf("> %s\n< %s", request, resp.Status)
	if after := resp.Header.Get("Retry-After"); after != "" {
		fmt.Printf(", Retry-After: %s", after)
	}
	fmt.Printf("\n< %s\n", body)
	if resp.StatusCode != want {
		return fmt.Errorf("expected status %d", want)
	}
	return nil
}

func (s *stage) load(ctx context.Context) error {
	for _, perSecond := range []int{15, 25, 35} {
		fmt.Printf("%d requests a second\n", perSecond)
		tick := time.NewTicker(time.Second / time.Duration(perSecond))
		for range 5 * perSecond {
			<-tick.C
			if resp, body, err := s.predict(ctx); err != nil { //nolint:bodyclose // predict has closed it
				return err
			} else if resp.StatusCode != http.StatusOK {
				return fmt.Errorf("a request failed: %s %s", resp.Status, body)
			}
			if _, err := s.report(ctx); err != nil {
				return err
			}
		}
	}
	if s.shown < 2 {
		return errors.New("the deployment did not scale up")
	}
	return nil
}

func (s *stage) await(ctx context.Context, replicas int) error {
	for tick := time.Tick(100 * time.Millisecond); ; <-tick {
		if ready, err := s.report(ctx); err != nil || ready == replicas {
			return err
		}
	}
}

// report returns how many replicas are ready, and prints that with the scaler's reason if it has changed.
func (s *stage) report(ctx context.Context) (int, error) {
	deployments, err := client.List[ebb.DeployedModel](ctx, s.client, endpoint+"/deployedModels")
	if err != nil || len(deployments) != 1 {
		return 0, errors.Join(err, errors.New("cannot read the deployment"))
	}
	d := deployments[0]
	if ready := d.Status.AvailableReplicaCount; ready != s.shown {
		decisions, err := client.List[ebb.Decision](ctx, s.client, d.Name+"/decisions")
		if err != nil {
			return 0, err
		}
		s.shown = ready
		fmt.Printf("  %-4s %d ready: %s\n", strings.Repeat("#", ready), ready, decisions[len(decisions)-1].Reason)
	}
	return s.shown, nil
}

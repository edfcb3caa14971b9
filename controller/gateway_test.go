package controller_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// eventStream is a reply of the test server's whose first event has arrived.
type eventStream struct {
	*bufio.Reader
	body io.Closer
}

// openStream asks for a number of events. parameters is the rest of the test server's JSON parameters.
func openStream(client *http.Client, api *rigtest.API, endpoint ebb.Name, events int, parameters string) (eventStream, error) {
	body := fmt.Sprintf(`{"parameters": {"events": %d, %s}}`, events, parameters)
	req, err := http.NewRequest(http.MethodPost, api.Address+"/v1/"+string(endpoint)+":streamRawPredict", strings.NewReader(body))
	if err != nil {
		return eventStream{}, err
	}
	req.Header.Set("Authorization", "Bearer "+api.Token)
	resp, err := client.Do(req) //nolint:bodyclose // finish does
	if err != nil {
		return eventStream{}, err
	}
	s := eventStream{bufio.NewReader(resp.Body), resp.Body}
	_, err = s.Peek(1)
	return s, err
}

// finish reads a stream to its end, which must come after this many events.
func (s eventStream) finish(events int) error {
	defer s.body.Close()
	text, err := io.ReadAll(s)
	if err == nil && (strings.Count(string(text), "data: ") != events+1 || !strings.HasSuffix(string(text), "[DONE]\n\n")) {
		err = fmt.Errorf("want %d events, got %q", events, text)
	}
	return err
}

func http2Client() *http.Client {
	var only http.Protocols
	only.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: &http.Transport{Protocols: &only}}
}

func TestStreamsOutlastAScaleInAndARolloutOfAServerThatDiesOnSIGTERM(t *testing.T) {
	t.Parallel()
	api, resume := run(t), filepath.Join(t.TempDir(), "resume")
	endpoint := api.Endpoint("e")
	name := api.MustDeploy(endpoint, deployment(api.Model("old"), 3, 3))
	old := pids(api, endpoint, 3)
	var streams []eventStream
	for range 6 {
		streams = append(streams, rigtest.Must(openStream(http.DefaultClient, api, endpoint, 5, fmt.Sprintf(`"await": %q`, resume)))(t))
	}

	next := deployment(api.Model("new", "-tag", "new"), 1, 4).Settings
	next.Scaling.Metrics = []ebb.Metric{{Name: ebb.MetricRequests, Target: 1e6}}
	rigtest.Must(api.Finish(api.UpdateDeployment(t.Context(), name, next, ebb.Mask{"scaling"}, 0)))(t)
	rigtest.Eventually(t, func() error {
		if api.Deployment(name).Status.AvailableReplicaCount > 1 {
			return errors.New("it has not scaled in")
		}
		return nil
	})
	rigtest.Must(api.Finish(api.UpdateDeployment(t.Context(), name, next, ebb.Mask{"model"}, 0)))(t)
	if tag := api.Ask(endpoint).Tag; tag != "new" {
		t.Errorf("after the rollout, version %q answers", tag)
	}
	for _, pid := range old {
		if !rigtest.Alive(pid) {
			t.Error("a replica was stopped in the middle of its streams")
		}
	}

	rigtest.Touch(t, resume)
	for _, s := range streams {
		if err := s.finish(5); err != nil {
			t.Error(err)
		}
	}
	api.AwaitReplicas(name, 1)
}

func TestKilledServerBreaksItsStreamsVisiblyAndFailsNoLaterRequest(t *testing.T) {
	t.Parallel()
	api := run(t)
	for i, client := range []*http.Client{http.DefaultClient, http2Client()} {
		endpoint, arrived := api.Endpoint(fmt.Sprint("e", i)), filepath.Join(t.TempDir(), "arrived")
		api.MustDeploy(endpoint, deployment(api.Model(fmt.Sprint("m", i)), 2, 2))
		s := rigtest.Must(openStream(client, api, endpoint, 5, fmt.Sprintf(`"arrived": %q, "await": "never"`, arrived)))(t)
		pid := rigtest.ReadPID(t, arrived)
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if text, err := io.ReadAll(s); err == nil {
			t.Errorf("the stream ended cleanly after %q", text)
		}
		rigtest.Eventually(t, func() error {
			if rigtest.Alive(pid) {
				return errors.New("its other sockets may still be open")
			}
			return nil
		})
		for range 10 {
			api.Ask(endpoint)
		}
		client.CloseIdleConnections()
	}
}

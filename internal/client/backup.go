package client

import (
	"context"
	"io"
	"net/http"
)

// Backup returns a backup of the controller's state as it arrives. The caller closes it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	// A large one outlasts the time that other calls get.
	patient := *c
	patient.http = retrying()
	resp, err := patient.send(ctx, Call{Method: http.MethodGet, Path: "backup"})
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // the status says enough if this fails
	return nil, c.refusal(resp, body)
}

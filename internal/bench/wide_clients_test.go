package bench

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// The paths of the location, in Ebb's API and in Vertex AI's.
const (
	here     = string(rigtest.Here)
	apiHere  = "/ebb/v1/" + here
	restHere = "/v1/" + here
)

// seed makes the inputs of every run the same.
const seed = 7

// call returns the body of a reply that must be a success.
func (s served) call(method, path, body string) string {
	s.Helper()
	reply := rigtest.Must(s.c.Send(method, path, body))(s)
	if reply.Status != http.StatusOK {
		s.Fatalf("%s %s: %d %.500s", method, path, reply.Status, reply.Body)
	}
	return reply.Body
}

func (s served) get(path string) string { return s.call(http.MethodGet, path, "") }

// count reads every page of a list in either API, and returns how many items it has.
func (s served) count(path string, query url.Values) (n int) {
	s.Helper()
	for next := ""; ; {
		var page struct {
			Items, Endpoints, Models, Operations []json.RawMessage

			Token       string `json:"next_page_token"`
			VertexToken string `json:"nextPageToken"`
		}
		if err := json.Unmarshal([]byte(s.get(path+"?"+query.Encode()+next)), &page); err != nil {
			s.Fatal(err)
		}
		n += len(page.Items) + len(page.Endpoints) + len(page.Models) + len(page.Operations)
		if page.Token+page.VertexToken == "" {
			return n
		}
		next = "&page_token=" + url.QueryEscape(page.Token+page.VertexToken)
	}
}

// dial returns a gRPC connection, and the context that carries the token.
func (s served) dial() (context.Context, *grpc.ClientConn) {
	conn := rigtest.Must(grpc.NewClient(strings.TrimPrefix(s.c.Address, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials())))(s)
	s.Cleanup(func() { _ = conn.Close() })
	return metadata.AppendToOutgoingContext(s.Context(), "authorization", "Bearer "+s.c.Token), conn
}

// terraform returns an initialised Terraform for a configuration.
func (s served) terraform(config string) rig.Terraform {
	const provider = "terraform {\n required_providers {\n ebb = { source = \"ebb-serving/ebb\" }\n }\n}\n"
	return s.c.Terraform(filepath.Dir(write(s.B, "main.tf", provider+config)))
}

// inParallel calls do for each number below n, with eight callers.
func (t trial) inParallel(n int, do func(i int) error) {
	t.Helper()
	var callers errgroup.Group
	callers.SetLimit(8)
	for i := range n {
		callers.Go(func() error { return do(i) })
	}
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}
}

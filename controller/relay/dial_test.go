package relay_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/witness"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// listen starts a replica that answers with its ID, and its witness.
func listen(t *testing.T, id string) gateway.Replica {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from "+id) }))
	t.Cleanup(server.Close)
	listener := rigtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go witness.Serve(listener, id)
	return gateway.Replica{ID: id, Address: server.Listener.Addr().String(), Witness: listener.Addr().String()}
}

func fetch(t *testing.T, conn net.Conn) string {
	defer conn.Close()
	rigtest.Must(io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n"))(t)
	return string(rigtest.Must(io.ReadAll(conn))(t))
}

func TestStaleRouteNeverReachesTheReplicaThatHasItsAddressNow(t *testing.T) {
	dialer, heir := rigtest.Must(relay.NewDialer())(t), listen(t, "heir")
	rigtest.Contains(t, fetch(t, rigtest.Must(dialer.Dial(t.Context(), deployment, heir))(t)), "from heir")

	for _, witness := range []string{heir.Witness, rigtest.FreeAddress(t)} {
		for _, id := range []string{"gone", "hei", "heirs"} {
			_, err := dialer.Dial(t.Context(), deployment, gateway.Replica{ID: id, Address: heir.Address, Witness: witness})
			if err == nil || !strings.Contains(err.Error(), "is gone") {
				t.Errorf("dialling %s gave %v", id, err)
			}
		}
	}
}

func TestReplicaOnTheLeadersLoopbackIsReachedThroughTheLeader(t *testing.T) {
	db := rigtest.Must(store.Open(t.Context(), filepath.Join(t.TempDir(), "ebb.db")))(t)
	defer db.Close()
	hub := rigtest.Must(relay.OpenHub(t.Context(), relay.HubConfig{Gateway: gateway.New(gateway.Config{}), Store: db, Timeout: timeout, Log: quiet}))(t)
	defer hub.Close()
	replica := listen(t, "a")
	hub.SetDeployment(gateway.Deployment{Name: deployment, Replicas: []gateway.Replica{replica}})
	authority := rigtest.Must(pki.OpenAuthority(rigtest.Must(pki.NewAuthority())(t), "", time.Hour))(t)
	leader := httptest.NewServer(hub.Handler(authority.IssuePass))
	t.Cleanup(leader.Close)

	ready := make(chan struct{})
	f := relay.Follower{
		Gateway: gateway.New(gateway.Config{}), Dialer: rigtest.Must(relay.NewDialer())(t), Self: store.Gateway{Name: "far", Boot: "1"},
		Keys: auth.NewFollower(time.Hour), Ready: func() { close(ready) }, Log: quiet,
	}
	go func() {
		_ = f.Run(t.Context(), func() wire.Peer { return wire.Peer{URL: leader.URL, Client: leader.Client()} })
	}()
	<-ready

	// On the gateway's own machine, the same ports belong to something else.
	stranger := listen(t, "stranger")
	stranger.ID = replica.ID
	rigtest.Contains(t, fetch(t, rigtest.Must(f.Dialer.Dial(t.Context(), deployment, stranger))(t)), "from a")
	stranger.ID = "gone"
	if _, err := f.Dialer.Dial(t.Context(), deployment, stranger); err == nil {
		t.Error("a replica that the leader does not know was reached")
	}
	hub.SetDeployment(gateway.Deployment{Name: deployment, Replicas: []gateway.Replica{stranger}})
	if _, err := f.Dialer.Dial(t.Context(), deployment, stranger); err == nil {
		t.Error("the leader passed the connection to the replica that has the address now")
	}
}

package controller

import (
	"crypto/rand"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
)

// front is what a controller and a lone gateway share: the part that serves predictions.
type front struct {
	gateway  *gateway.Gateway
	dialer   *relay.Dialer
	follower *relay.Follower
	tokens   *auth.Authenticator
	metrics  *prometheus.Registry
	log      *slog.Logger

	ready    chan struct{} // closed once there is a whole route table
	setReady func()
	leaving  atomic.Bool
}

func newFront(self store.Gateway, tokens *auth.Authenticator, log *slog.Logger) (*front, error) {
	dialer, err := relay.NewDialer()
	if err != nil {
		return nil, err
	}
	f := &front{dialer: dialer, tokens: tokens, metrics: prometheus.NewRegistry(), log: log, ready: make(chan struct{})}
	f.setReady = sync.OnceFunc(func() { close(f.ready) })
	f.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	f.gateway = gateway.New(gateway.Config{Authenticate: tokens.Identify, Metrics: f.metrics, Dial: dialer.Dial})
	self.Boot = rand.Text()
	f.follower = &relay.Follower{Gateway: f.gateway, Dialer: dialer, Self: self, Keys: tokens, Ready: f.setReady, Log: log}
	return f, nil
}

func (f *front) isReady() bool {
	select {
	case <-f.ready:
		return true
	default:
		return false
	}
}

const unheardLeaving = "cannot tell the leader that this gateway has stopped, so it will be waited for"

func hostName() string {
	name, _ := os.Hostname() // it only tells gateways apart
	return name
}

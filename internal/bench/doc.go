// Package bench measures the gateway against its targets, side by side with Traefik and nginx, and every other feature
// at two sizes. `make bench` runs it.
//
// Each proxy is a real process, alone on one core. The model and the load share another. A miss is reported as one,
// and fails nothing: only a failed request does.
package bench

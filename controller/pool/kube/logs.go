package kube

import (
	"context"
	"io"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
)

func (c client) logs(ctx context.Context, name, container string, lines int) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.logSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.logSlots.Release(1)

	// Not with limitBytes, which keeps the oldest of the lines and drops the newest.
	options := &core.PodLogOptions{Container: container, TailLines: new(int64(lines))}
	stream, err := c.rest.Get().Namespace(c.namespace).Resource("pods").Name(name).SubResource("log").
		VersionedParams(options, runtime.NewParameterCodec(scheme())).Stream(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) { // it is gone, or has not started
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer stream.Close()
	text, err := readEnd(stream, supervisor.TailBytes)
	if err != nil {
		return nil, err
	}
	return supervisor.LastLines(text, lines), nil
}

// readEnd reads all of r, and returns its last bytes.
func readEnd(r io.Reader, limit int) (end []byte, err error) {
	for {
		next, err := io.ReadAll(io.LimitReader(r, int64(limit)))
		end = append(end[max(len(end)+len(next)-limit, 0):], next...)
		if err != nil || len(next) < limit {
			return end, err
		}
	}
}

package kube

import (
	"context"
	"hash/crc32"
	"io"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (c client) logs(ctx context.Context, name, container string, lines int) (ebb.LogTail, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.logSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.logSlots.Release(1)

	// Not with limitBytes, which keeps the oldest of the lines and drops the newest.
	options := &core.PodLogOptions{Container: container, TailLines: new(int64(lines)), Timestamps: true}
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
	tail := supervisor.LastLines(text, lines)
	for i, line := range tail {
		tail[i] = stamped(line.Text)
	}
	return tail, nil
}

// stamped takes off a line the time that the kubelet put before it. One whose start was cut off goes by its text.
func stamped(line string) ebb.LogLine {
	prefix, text, _ := strings.Cut(line, " ")
	written, err := time.Parse(time.RFC3339Nano, prefix)
	if err != nil {
		return ebb.LogLine{Stamp: uint64(crc32.ChecksumIEEE([]byte(line))), Text: line}
	}
	return ebb.LogLine{Stamp: uint64(written.UnixNano()), Text: text}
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

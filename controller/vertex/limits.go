package vertex

import (
	"compress/gzip"
	"fmt"
	"io"
	"math"

	"connectrpc.com/connect"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// maxBodyBytes bounds a request to Management.
	maxBodyBytes = 1 << 20
	// wrappingBytes is room for what a message has around a prediction's body.
	wrappingBytes = 4 << 10

	// Predict over gRPC takes about 100 bytes of memory for each value, however short that is on the wire. So these hold
	// whatever an endpoint allows. The first is Vertex AI's own limit.
	maxPredictBytes = ebb.DedicatedMaxBytes + wrappingBytes
	maxReplyValues  = 4_000_000
)

// maxMessageBytes bounds a message that wraps a body, which is read before its endpoint is known. It leaves a margin,
// so that a body that is somewhat too large gets the gateway's refusal, which names the setting to raise.
func maxMessageBytes(g Gateway) int {
	return min(2*max(g.LargestRequest(), ebb.DedicatedMaxBytes), ebb.MaxRequestBytes) + wrappingBytes
}

// readAtMost bounds a gRPC message, compressed or not. No reply is compressed: Connect would do that for
// every client that can take gzip, which most can, and it would take much of a prediction's time.
func readAtMost(limit int) connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithReadMaxBytes(limit), connect.WithCompressMinBytes(math.MaxInt), connect.WithCompression("gzip",
		func() connect.Decompressor { return &boundedGzip{limit: limit} },
		func() connect.Compressor { return gzip.NewWriter(io.Discard) }))
}

// boundedGzip gives up past its limit. Connect would inflate all the rest, only to report its size.
type boundedGzip struct {
	gzip.Reader
	limit, read int
}

func (z *boundedGzip) Reset(source io.Reader) error {
	z.read = 0
	return z.Reader.Reset(source)
}

func (z *boundedGzip) Read(p []byte) (int, error) {
	if z.read > z.limit {
		return 0, fmt.Errorf("it inflates to more than %d bytes", z.limit)
	}
	n, err := z.Reader.Read(p)
	z.read += n
	return n, err
}

// mostValues returns how many values JSON could hold, without parsing it.
func mostValues(text []byte) (n int) {
	for _, b := range text {
		if b == ',' || b == '[' || b == '{' {
			n++
		}
	}
	return n
}

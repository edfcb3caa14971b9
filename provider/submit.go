package provider

import (
	"context"
	"time"
)

// partingTime bounds the calls that are still made after Ctrl-C.
const partingTime = 15 * time.Second

// outlasting returns the context for a command whose reply the state needs. It ends partingTime after ctx, because
// Ctrl-C must not come between asking for something and hearing its name.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(partingTime, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

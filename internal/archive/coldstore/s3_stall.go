package coldstore

import (
	"context"
	"fmt"
	"io"
	"time"
)

// answerTime is how long a request may stand still. A store promises no speed, so one that moves has no deadline.
const answerTime = 10 * time.Second

// stallError is a request's end after it has stood still for so long.
type stallError time.Duration

func (e stallError) Error() string {
	return fmt.Sprintf("the store has not answered or moved a byte for %s", time.Duration(e).Round(time.Second))
}

func (stallError) Unwrap() error { return context.DeadlineExceeded }

// watch ends a request that stands still.
type watch struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	patience time.Duration
}

// newWatch takes the size of the request's body. The end of that moves unseen, through the buffers of both hosts.
func newWatch(ctx context.Context, sent int64) *watch {
	const mostBuffered, slowestBytesPerSecond = 8 << 20, 128 << 10
	w := &watch{patience: answerTime + time.Duration(min(sent, mostBuffered)/slowestBytesPerSecond)*time.Second}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(w.patience, func() { w.cancel(stallError(w.patience)) })
	return w
}

// end returns the request's error, or the stall that caused it.
func (w *watch) end(err error) error {
	w.timer.Stop()
	if err != nil && w.ctx.Err() != nil {
		err = context.Cause(w.ctx)
	}
	w.cancel(nil)
	return err
}

// moving tells a watch of each read.
type moving struct {
	io.Reader
	watch *watch
}

func (m moving) Read(into []byte) (int, error) {
	n, err := m.Reader.Read(into)
	if n > 0 {
		m.watch.timer.Reset(m.watch.patience)
	}
	return n, err
}

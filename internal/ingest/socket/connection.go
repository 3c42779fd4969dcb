package socket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ingestd/ingestd/internal/base/memory"
)

const (
	// A drain ends when nothing has come for a moment. A sender that never pauses is cut off in
	// time and in bytes, past what the two sockets' buffers can have held when the drain began.
	quiet      = 20 * time.Millisecond
	drainTime  = 2 * time.Second
	drainBytes = 32 << 20
	// keptUp ends a flush's drain early once the socket has been found empty.
	keptUp = 200 * time.Millisecond
)

type connection struct {
	conn   net.Conn
	feed   *Feed
	stream Stream
	bytes  prometheus.Counter
	hold   *memory.Hold
	closed chan struct{}
	heard  time.Time

	mu      sync.Mutex // orders a new read deadline against an interruption
	flushed chan struct{}

	reading sync.Mutex
	greeted bool
	ahead   []byte // read while the stream was held up
	ended   error  // what came after that
	// looksAhead is set once the hold includes the room for that. The reading lock guards the hold.
	looksAhead bool
}

// run reads until the sender is done or ctx ends. Either is a clean end.
func (c *connection) run(ctx context.Context) error {
	defer close(c.closed)
	c.stream, c.heard = c.feed.NewStream(), time.Now()
	c.bytes = c.feed.Intake.Metrics.FeedBytes.WithLabelValues(c.feed.Name)
	defer context.AfterFunc(ctx, func() { c.requestFlush() })()
	err := c.read(ctx)
	c.conn.Close()
	c.stream.Close(ctx)
	c.reading.Lock()
	defer c.reading.Unlock()
	c.ended = io.EOF
	c.hold.Release()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *connection) requestFlush() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flushed == nil {
		c.flushed = make(chan struct{})
		_ = c.conn.SetReadDeadline(time.Now()) // if it is closed, no read is waiting
	}
	return c.flushed
}

func (c *connection) read(ctx context.Context) error {
	for {
		idleTime := c.feed.Intake.Rules().Limits.IdleTime
		deadline, idle := c.stream.Deadline(), c.heard.Add(idleTime)
		if deadline.IsZero() {
			deadline = idle
		}
		if flushed := c.prepareRead(deadline); flushed != nil {
			if err := c.drain(ctx); err != nil || ctx.Err() != nil {
				return err
			}
			c.stream.Flush(ctx)
			close(flushed)
			continue
		}
		_, _, err := c.readOnce(ctx)
		switch {
		case err == nil:
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case deadline.Equal(idle) && time.Now().After(idle):
			return fmt.Errorf("the sender was silent for %s: raise limits.idle_time if such pauses are normal", idleTime)
		default:
			c.stream.Expired(ctx)
		}
	}
}

// prepareRead sets the next read's deadline, unless it returns a flush to do instead.
func (c *connection) prepareRead(deadline time.Time) (flushed chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	flushed, c.flushed = c.flushed, nil
	_ = c.conn.SetReadDeadline(deadline) // if it is closed, the read says so
	return flushed
}

func (c *connection) readOnce(ctx context.Context) (n int, emptied bool, err error) {
	buffer, began := c.stream.Buffer(), time.Now()
	if n, err = c.take(buffer); n > 0 {
		c.bytes.Add(float64(n))
		c.stream.Received(ctx, n, time.Since(began))
		c.heard = time.Now()
	}
	return n, n < len(buffer), err
}

func (c *connection) take(buffer []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if !c.greeted {
		start := make([]byte, greetingSize)
		n, err := c.conn.Read(start)
		if n == 0 {
			return 0, err
		} else if fromBrowser(start[:n]) {
			return 0, errNotAFeed
		}
		c.greeted, c.ahead = true, start[:n]
	}
	switch {
	case len(c.ahead) > 0:
		n := copy(buffer, c.ahead)
		c.ahead = c.ahead[n:]
		return n, nil
	case c.ended != nil:
		return 0, c.ended
	}
	return c.conn.Read(buffer)
}

// lookAhead frees the socket of a sender that has left while its stream waits for room, and keeps what it sent.
func (c *connection) lookAhead() {
	const furthest = 64 << 10
	if !c.reading.TryLock() {
		return // it is not held up
	}
	defer c.reading.Unlock()
	if !c.greeted || c.ended != nil || len(c.ahead) >= furthest {
		return
	} else if c.looksAhead = c.looksAhead || c.hold.Claim(c.hold.Size()+furthest); !c.looksAhead {
		return
	}
	_ = c.conn.SetReadDeadline(time.Now().Add(time.Millisecond)) // if it is closed, the read says so
	more, err := io.ReadAll(io.LimitReader(c.conn, int64(furthest-len(c.ahead))))
	c.ahead = append(c.ahead, more...)
	if len(c.ahead) < furthest && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.ended = cmp.Or(err, io.EOF)
		c.conn.Close()
	}
}

// drain waits out the quiet in two halves, since a deadline that passes while the daemon is stalled fails a read without trying it.
func (c *connection) drain(ctx context.Context) error {
	began, total, silences := time.Now(), 0, 0
	for silences < 2 && total < drainBytes && time.Since(began) < drainTime {
		deadline := time.Now().Add(quiet / 2)
		_ = c.conn.SetReadDeadline(deadline) // if it is closed, the read says so
		n, emptied, err := c.readOnce(ctx)
		total += n
		switch {
		case err == nil && emptied && ctx.Err() == nil && time.Since(began) > keptUp:
			return nil
		case err == nil:
			silences = 0
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case !time.Now().Before(deadline): // and not another flush's interruption
			silences++
		}
	}
	return nil
}

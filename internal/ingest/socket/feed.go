// Package socket runs the network side of a feed: listening or dialling, reading, and stopping without loss.
package socket

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
)

const (
	redialEvery = 250 * time.Millisecond
	// acceptLag is how long a connection that the kernel has taken may need to reach the feed.
	acceptLag = 10 * time.Millisecond
)

// Stream reads one connection's bytes. Its methods may block, which slows the sender, until ctx ends.
type Stream interface {
	// Buffer returns where the next bytes go. It is never empty.
	Buffer() []byte
	// Received says that n bytes came into the buffer, after the given wait for them.
	Received(ctx context.Context, n int, waited time.Duration)
	Lingerer
}

// Lingerer holds samples until they are due.
type Lingerer interface {
	// Deadline is when Expired should be called if no bytes come, or zero.
	Deadline() time.Time
	Expired(ctx context.Context)
	// Flush writes all whole samples to the spool.
	Flush(ctx context.Context)
	// Close is Flush at the end of the connection.
	Close(ctx context.Context)
}

// Feed is the connections of one feed.
type Feed struct {
	Name      string
	Intake    *ingest.Intake
	Health    *health.Board
	NewStream func() Stream
	Guard     Guard
	// StreamBytes is that of the Options.
	StreamBytes int64

	mu          sync.Mutex
	connections map[*connection]struct{}
	// refusing is set from a refusal for want of room until a connection ends.
	refusing   bool
	lastWarned atomic.Int64
	// admitting is held while a connection waits for memory. shortSince is since when none has got any, or zero.
	admitting  sync.Mutex
	shortSince time.Time
	lastWait   atomic.Int64
}

func (f *Feed) report(err error) { f.Health.Report("feed "+f.Name, err) }

// Listen serves a listener until ctx ends and every connection is drained. It leaves the listener open.
func (f *Feed) Listen(ctx context.Context, listener *net.TCPListener) {
	var serving sync.WaitGroup
	defer f.report(nil)
	defer serving.Wait()
	serving.Go(func() { f.freeAbandoned(ctx) })
	handshakes := make(chan struct{}, mostHandshakes)
	_ = listener.SetDeadline(time.Time{}) // if it is closed, Accept says so
	context.AfterFunc(ctx, func() { _ = listener.SetDeadline(time.Now().Add(acceptLag)) })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			f.report(err)
			time.Sleep(redialEvery)
			continue
		}
		if err := f.Guard.checkAddress(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()); err != nil {
			f.refuse(conn, err)
		} else if f.Guard.TLS == nil {
			if c := f.accept(ctx, conn); c != nil {
				serving.Go(func() { f.serve(ctx, c) })
			}
		} else {
			handshakes <- struct{}{}
			serving.Go(func() {
				c := f.acceptSecured(ctx, conn)
				if <-handshakes; c != nil {
					f.serve(ctx, c)
				}
			})
		}
	}
}

// freeAbandoned keeps senders that give up and come again from using up the descriptors while the spool is full.
func (f *Feed) freeAbandoned(ctx context.Context) {
	for sleep.For(ctx, time.Second) {
		if f.Intake.Holdup() == nil {
			continue
		}
		for _, c := range f.open() {
			if ctx.Err() == nil {
				c.lookAhead()
			}
		}
	}
}

func (f *Feed) open() []*connection {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.connections))
}

// Dial keeps a connection to an address until ctx ends.
func (f *Feed) Dial(ctx context.Context, address string) {
	defer f.report(nil)
	dialer := net.Dialer{Timeout: 5 * time.Second}
	for ctx.Err() == nil {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil && ctx.Err() == nil {
			f.report(fmt.Errorf("%w: check that the device is on, and its address", err))
		} else if err == nil {
			f.report(nil)
			c, _ := f.admit(ctx, conn) // one is always within the limit
			f.serve(ctx, c)
		}
		sleep.For(ctx, redialEvery)
	}
}

func (f *Feed) serve(ctx context.Context, c *connection) {
	if err := c.run(ctx); err != nil {
		slog.Warn("connection ended", "feed", f.Name, "peer", c.conn.RemoteAddr().String(), "error", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.connections, c)
	f.Intake.Metrics.FeedConnections.WithLabelValues(f.Name).Dec()
	if f.refusing {
		f.refusing = false
		f.report(nil)
	}
}

// Flush has every connection take what its sender has sent so far and write it to the spool.
func (f *Feed) Flush(ctx context.Context) error {
	time.Sleep(acceptLag)
	waiting := f.connectionsWait()
	if err := f.flushOpen(ctx); err != nil || !waiting && !f.connectionsWait() {
		return err
	}
	for f.connectionsWait() {
		if !sleep.For(ctx, askEvery) {
			return context.Cause(ctx)
		}
	}
	return f.flushOpen(ctx)
}

func (f *Feed) flushOpen(ctx context.Context) error {
	flushed := map[*connection]<-chan struct{}{}
	for _, c := range f.open() {
		flushed[c] = c.requestFlush()
	}
	for c, done := range flushed {
		select {
		case <-done:
		case <-c.closed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

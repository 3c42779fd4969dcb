package socket

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// So many connections of each feed are taken whatever else holds memory, so that a digitizer is never turned away.
	alwaysAdmitted = 4
	askEvery       = 20 * time.Millisecond
)

// ConnectionBytes is about the memory of an open connection and its goroutine.
func ConnectionBytes(withTLS bool) int64 {
	if withTLS {
		return 64 << 10
	}
	return 16 << 10
}

// accept refuses the connection and returns nil if it is one too many.
func (f *Feed) accept(ctx context.Context, conn net.Conn) *connection {
	c, err := f.admit(ctx, conn)
	f.report(err)
	if err != nil {
		f.mu.Lock()
		f.refusing = true
		f.mu.Unlock()
		f.refuse(conn, err)
	}
	return c
}

func (f *Feed) acceptSecured(ctx context.Context, conn net.Conn) *connection {
	secured, err := f.Guard.secure(ctx, conn)
	if err != nil {
		f.refuse(conn, err)
		return nil
	}
	return f.accept(ctx, secured)
}

func (f *Feed) refuse(conn net.Conn, reason error) {
	f.Intake.Metrics.RefusedConnections.WithLabelValues(f.Name).Inc()
	if now := time.Now().Unix(); f.lastWarned.Swap(now) != now {
		slog.Warn("connection refused", "feed", f.Name, "peer", conn.RemoteAddr().String(), "error", reason)
	}
	fmt.Fprintln(conn, "ingestd:", reason)
	conn.Close()
}

func (f *Feed) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.connections)
}

func (f *Feed) admit(ctx context.Context, conn net.Conn) (*connection, error) {
	f.admitting.Lock()
	defer f.admitting.Unlock()
	if limit := f.Intake.Rules().Limits.Connections; f.count() >= limit {
		return nil, fmt.Errorf("a connection was refused, because %d are open already: close some, or raise limits.connections", limit)
	}
	c := &connection{conn: conn, feed: f, closed: make(chan struct{}), hold: f.Intake.Memory.Lasting(memory.Connections)}
	if !f.awaitMemory(ctx, c.hold) {
		return nil, fmt.Errorf("a connection was refused, because there is no memory beside the %d that are open: close some, or raise limits.memory", f.count())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.connections == nil {
		f.connections = map[*connection]struct{}{}
	}
	f.connections[c] = struct{}{}
	f.Intake.Metrics.FeedConnections.WithLabelValues(f.Name).Inc()
	return c, nil
}

// awaitMemory reports whether it got the memory of one more connection. It waits, since a sender may never learn of a refusal.
func (f *Feed) awaitMemory(ctx context.Context, hold *memory.Hold) bool {
	bytes := ConnectionBytes(f.Guard.TLS != nil) + f.StreamBytes
	for f.count() >= alwaysAdmitted && !hold.Claim(bytes) {
		if f.shortSince.IsZero() {
			f.shortSince = time.Now()
		}
		if time.Since(f.shortSince) > memory.Patience {
			return false
		}
		f.lastWait.Store(time.Now().UnixNano())
		if !sleep.For(ctx, askEvery) {
			break // a feed that stops still takes what was sent
		}
	}
	hold.Resize(bytes)
	f.shortSince = time.Time{}
	return true
}

// connectionsWait reports whether a connection waits for memory, or may still stand behind one that did.
func (f *Feed) connectionsWait() bool {
	return time.Since(time.Unix(0, f.lastWait.Load())) < 10*askEvery
}

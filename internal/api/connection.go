package api

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

const (
	// serverBytes is what Go's server has for each connection, and for a request with a usual header.
	serverBytes, usualHeader = 24 << 10, 8 << 10
	// A longer header takes this many times its size, once it is parsed.
	headerGrowth = 16
	// So many connections are taken whatever else holds memory, so that an operator can always ask for the status.
	alwaysAdmitted = 64
)

// Serve answers on a listener, with TLS if that is not nil, until the server is shut down.
func (s *Server) Serve(server *http.Server, listener net.Listener, secure *tls.Config) error {
	listener = &watchedListener{Listener: listener, server: s, withTLS: secure != nil}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	routes := s.Handler()
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Context().Value(connectionKey{}).(*connection).headerRead.Store(true)
		routes.ServeHTTP(w, r)
	})
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, connectionUnder(conn))
	}
	server.ConnState = s.followConnection
	server.ReadHeaderTimeout, server.IdleTimeout = 10*time.Second, 2*time.Minute
	return server.Serve(listener)
}

type connectionKey struct{}

type watchedListener struct {
	net.Listener
	server  *Server
	withTLS bool
}

func (l *watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{
		TCPConn: conn.(*net.TCPConn), hold: l.server.Intake.Memory.Lasting(memory.Connections),
		budget: l.server.Intake.Memory, usualBytes: socket.ConnectionBytes(l.withTLS) + serverBytes,
	}
	c.stallTime.Store(int64(l.server.StallTime))
	return c, nil
}

// connection lies under TLS, which could not go on after a write has timed out.
type connection struct {
	*net.TCPConn
	budget    *memory.Budget
	stallTime atomic.Int64
	// hasDeadline is set while the server itself limits writes.
	hasDeadline atomic.Bool
	headerRead  atomic.Bool

	mu                      sync.Mutex
	hold                    *memory.Hold
	usualBytes, headerBytes int64
}

func connectionUnder(conn net.Conn) *connection {
	if secured, is := conn.(*tls.Conn); is {
		conn = secured.NetConn()
	}
	return conn.(*connection)
}

// allowStall gives the caller of one request longer than usual to take a part of the answer.
func allowStall(r *http.Request, stallTime time.Duration) {
	if c, known := r.Context().Value(connectionKey{}).(*connection); known {
		c.stallTime.Store(int64(stallTime))
	}
}

// followConnection turns a connection away, unread, when too many are open.
func (s *Server) followConnection(conn net.Conn, state http.ConnState) {
	c, gauge := connectionUnder(conn), s.Intake.Metrics.FeedConnections.WithLabelValues(Feed)
	switch state {
	case http.StateNew:
		gauge.Inc()
		if err := s.admit(c); err != nil {
			s.Intake.Metrics.RefusedConnections.WithLabelValues(Feed).Inc()
			_ = conn.SetDeadline(time.Now().Add(10 * time.Millisecond)) // with TLS, writing waits for the peer
			// One write, since closing with the request unread resets the connection, which may discard a second packet.
			body, _ := json.Marshal(Failure{Error: err.Error(), Message: err.Error(), Busy: true})
			fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"+
				"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
			conn.Close()
		}
	case http.StateIdle:
		c.stallTime.Store(int64(s.StallTime))
		c.reset(c.usualBytes)
	case http.StateClosed, http.StateHijacked:
		gauge.Dec()
		s.connections.Add(-1)
		c.reset(0)
	case http.StateActive:
	}
}

func (s *Server) admit(c *connection) error {
	switch open, limit := s.connections.Add(1), s.Intake.Rules().Limits.Connections; {
	case open > int64(limit):
		return fmt.Errorf("%d connections are open, which is limits.connections: close some, or raise that setting", limit)
	case open <= alwaysAdmitted:
		c.hold.Resize(c.usualBytes)
	case !c.hold.Claim(c.usualBytes):
		return fmt.Errorf("%d connections are open, and there is no memory for more: close some, or raise limits.memory", open-1)
	}
	return nil
}

// reset comes between two requests.
func (c *connection) reset(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.headerRead.Store(false)
	c.headerBytes = 0
	c.hold.Resize(bytes)
}

// Read fails if there is no memory for a long header.
func (c *connection) Read(into []byte) (int, error) {
	n, err := c.TCPConn.Read(into)
	if n == 0 || c.headerRead.Load() {
		return n, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.headerBytes += int64(n); c.headerBytes > usualHeader && !c.hold.Claim(c.usualBytes+headerGrowth*(c.headerBytes-usualHeader)) {
		return 0, &net.OpError{Op: "read", Err: memory.ErrBusy} // to which the server does not answer that the request is bad
	}
	return n, err
}

// Write fails once the caller has taken nothing for the stall time. It tries again and again to find that out, since the
// kernel wakes a writer only when a large part of the socket's buffer is free, and a slow caller would seem to have stalled.
// It has less patience while others find no memory.
func (c *connection) Write(data []byte) (written int, err error) {
	const triesPerStall, triesWhenShort = 16, 4
	if c.hasDeadline.Load() {
		return c.TCPConn.Write(data)
	}
	for idleTries := 0; ; idleTries++ {
		_ = c.TCPConn.SetWriteDeadline(time.Now().Add(time.Duration(c.stallTime.Load() / triesPerStall))) // if it is closed, the write says so
		n, err := c.TCPConn.Write(data[written:])
		if written += n; n > 0 {
			idleTries = 0
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		} else if idleTries == triesPerStall || idleTries >= triesWhenShort && c.budget.Wanted() {
			_ = c.SetLinger(0) // a reset cannot be taken for the end of the answer, and frees the kernel's buffers
			return written, err
		}
	}
}

// ReadFrom keeps the server from writing past Write.
func (c *connection) ReadFrom(source io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{c}, source)
}

func (c *connection) SetDeadline(deadline time.Time) error {
	c.hasDeadline.Store(!deadline.IsZero())
	return c.TCPConn.SetDeadline(deadline)
}

func (c *connection) SetWriteDeadline(deadline time.Time) error {
	c.hasDeadline.Store(!deadline.IsZero())
	return c.TCPConn.SetWriteDeadline(deadline)
}

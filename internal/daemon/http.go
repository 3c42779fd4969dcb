package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/config"
)

type httpServer struct {
	scheme      string
	listener    net.Listener
	server      http.Server
	connections atomic.Int64
}

func (d *Daemon) listenHTTP(ctx context.Context) (*httpServer, error) {
	settings := &d.startup.HTTP
	secure, err := settings.TLS.Load()
	if err != nil {
		return nil, fmt.Errorf("http.%w", err)
	} else if secure == nil && !settings.OnLoopback() && d.principals.Load() != nil {
		slog.Warn("tokens cross the network in the clear: set http.tls")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", d.startup.HTTP.Listen)
	if err != nil {
		return nil, fmt.Errorf("http.listen: %w", err)
	}
	d.closers = append(d.closers, func() error {
		listener.Close() // for a start that failed; a server has closed it already
		return nil
	})
	if secure != nil {
		return &httpServer{scheme: "https://", listener: tls.NewListener(listener, secure)}, nil
	}
	return &httpServer{scheme: "http://", listener: listener}, nil
}

// URL is where the API answers.
func (d *Daemon) URL() string { return d.http.scheme + d.http.listener.Addr().String() }

func (d *Daemon) serveHTTP() {
	routes := &api.Server{
		Daemon: d, Intake: d.intake, Shots: d.shots, Deliveries: d.deliveries,
		Queries: d.queries, Survey: d.survey, Adopter: d.newAdopter(),
		Cluster: d.cluster, Gate: d.chains.gate, Audit: d.chains.audit, Receipts: d.receipts,
		Events: d.events, Letters: d.newQueues(),
		Principals: d.principals.Load, OnLoopback: d.startup.HTTP.OnLoopback() && !d.startup.HTTP.OpenAccess,
		Ingests: d.startup.Runs(config.Ingest), Serves: d.startup.Runs(config.Serve),
	}
	server := &d.http.server
	server.Handler = routes.Handler()
	server.ReadHeaderTimeout, server.IdleTimeout = 10*time.Second, 2*time.Minute
	server.ErrorLog = slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)
	server.ConnState = d.countConnection
	go func() {
		if err := server.Serve(d.http.listener); !errors.Is(err, http.ErrServerClosed) {
			d.health.Report("http", err)
		}
	}()
}

// countConnection turns a connection away, unread, when too many are open.
func (d *Daemon) countConnection(conn net.Conn, state http.ConnState) {
	open := d.metrics.FeedConnections.WithLabelValues(api.Feed)
	switch state {
	case http.StateNew:
		open.Inc()
		if limit := d.rules.Load().Limits.Connections; d.http.connections.Add(1) > int64(limit) {
			d.metrics.RefusedConnections.WithLabelValues(api.Feed).Inc()
			_ = conn.SetDeadline(time.Now().Add(10 * time.Millisecond)) // with TLS, writing waits for the peer
			fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\n"+
				"%d connections are open, which is limits.connections: close some, or raise that setting\n", limit)
			conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		open.Dec()
		d.http.connections.Add(-1)
	case http.StateActive, http.StateIdle:
	}
}

// stop lets requests finish for a moment. Those cut off were never acknowledged.
func (s *httpServer) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		s.server.Close()
	}
}

package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/query/correct"
)

type httpServer struct {
	listener net.Listener
	// secure is nil without TLS.
	secure *tls.Config
	server http.Server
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
	return &httpServer{listener: listener, secure: secure}, nil
}

// URL is where the API answers.
func (d *Daemon) URL() string {
	if d.http.secure != nil {
		return "https://" + d.http.listener.Addr().String()
	}
	return "http://" + d.http.listener.Addr().String()
}

func (d *Daemon) serveHTTP() {
	routes := &api.Server{
		Daemon: d, Intake: d.intake, Shots: d.shots, Deliveries: d.deliveries,
		Corrector: &correct.Corrector{Queries: d.queries, Spool: d.spool, Flush: d.flushTopic}, Catalogues: d.catalogues,
		Queries: d.queries, Survey: d.survey, Adopter: d.newAdopter(),
		Cluster: d.cluster, Gate: d.chains.gate, Audit: d.chains.audit, Receipts: d.receipts,
		Events: d.events, Letters: d.newQueues(),
		Lineage: d.chains.records, Health: &d.health,
		Principals: d.principals.Load, Hosts: d.startup.HTTP.Hosts, OpenAccess: d.startup.HTTP.OpenAccess,
		Ingests: d.startup.Runs(config.Ingest), Serves: d.startup.Runs(config.Serve), StallTime: d.startup.StallTime,
	}
	d.http.server.ErrorLog = slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)
	go func() {
		if err := routes.Serve(&d.http.server, d.http.listener, d.http.secure); !errors.Is(err, http.ErrServerClosed) {
			d.health.Report("http", err)
		}
	}()
}

// stop lets requests finish for a moment. Those cut off were never acknowledged.
func (s *httpServer) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		s.server.Close()
	}
}

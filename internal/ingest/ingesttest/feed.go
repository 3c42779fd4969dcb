package ingesttest

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest"
)

// Running is the first feed of a config, run as a daemon runs it.
type Running struct {
	ingest.Feed
	Health *health.Board
	// Stop returns once the feed has written what it held. The test's end calls it too.
	Stop func()
}

// Run opens the first feed of a config, and runs it.
func Run(t testing.TB, c *config.Config, intake *ingest.Intake) *Running {
	settings := &c.Feeds[0]
	given := ingest.FeedContext{Name: settings.Name, Intake: intake, Health: &health.Board{}}
	if settings.Port().Address != "" {
		socket, err := settings.Spec.(ingest.Listener).Listen(t.Context())
		testenv.Must(t, err)
		t.Cleanup(func() { socket.Close() })
		given.Socket = socket
	}
	feed, err := settings.Spec.Open(given)
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { feed.Run(ctx) })
	stop := func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return &Running{feed, given.Health, stop}
}

// server accepts connections on loopback until the test ends, and serves each in a goroutine.
func server(t testing.TB, serve func(net.Conn)) *net.TCPAddr {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(ctx, func() { conn.Close() })
			serving.Go(func() { serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		cancel()
		serving.Wait()
	})
	return listener.Addr().(*net.TCPAddr)
}

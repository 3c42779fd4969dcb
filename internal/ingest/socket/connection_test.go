package socket_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// stalling takes a byte at a time. It stalls first so that the stop reaches it, and again in the middle of the drain.
type stalling struct {
	socket.Lingerer
	reads, received int
}

func (s *stalling) Buffer() []byte {
	if s.reads++; s.reads == 1 || s.reads == 100 {
		time.Sleep(100 * time.Millisecond)
	}
	return make([]byte, 1)
}

func (s *stalling) Received(_ context.Context, n int, _ time.Duration) { s.received += n }
func (*stalling) Deadline() time.Time                                  { return time.Time{} }
func (*stalling) Expired(context.Context)                              {}
func (*stalling) Close(context.Context)                                {}

func TestAStallOfTheDaemonIsNotTakenForASilentSender(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testenv.Must(t, err)
	defer listener.Close()
	sender, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	testenv.Must(t, err)
	defer sender.Close()
	const sent = 1000
	_, err = sender.Write(make([]byte, sent))
	testenv.Must(t, err)

	running, stop := context.WithCancel(t.Context())
	defer stop()
	stream := new(stalling)
	config := ingesttest.Config(t, "topics: {m.d.s: {class: measurement, key: k, counts: {type: int16}}}")
	feed := socket.Feed{
		Intake: ingesttest.New(t, config, disk.OS, t.TempDir()), Health: new(health.Board),
		NewStream: func() socket.Stream {
			stop()
			return stream
		},
	}
	feed.Listen(running, listener)
	if stream.received != sent {
		t.Errorf("the stop took in %d of the %d bytes that the socket held", stream.received, sent)
	}
}

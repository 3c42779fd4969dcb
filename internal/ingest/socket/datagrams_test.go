package socket_test

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// counting counts the datagrams that a port passes on.
type counting struct {
	socket.Receiver
	taken atomic.Int64
}

func (c *counting) Take(context.Context, []byte, time.Duration) { c.taken.Add(1) }
func (*counting) Dropped(context.Context, int)                  {}
func (*counting) Deadline() time.Time                           { return time.Time{} }
func (*counting) Expired(context.Context)                       {}
func (*counting) Close(context.Context)                         {}

// servePort returns the socket of a running port, and a function that stops the port and waits until it is drained.
func servePort(t *testing.T, port *socket.Port, receiver socket.Receiver) (udp *socket.UDP, stop func()) {
	t.Helper()
	udp, err := socket.ListenUDP(t.Context(), "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { udp.Close() })
	config := ingesttest.Config(t, "topics: {m.d.s: {class: measurement, key: k, counts: {type: int16}}}")
	port.Intake, port.NewReceiver = ingesttest.New(t, config, disk.OS, t.TempDir()), func() socket.Receiver { return receiver }
	running, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { port.Serve(running, udp) })
	stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(stop)
	return udp, stop
}

func TestRefusedDatagramsDoNotHoldUpThoseBeforeThem(t *testing.T) {
	t.Parallel()
	receiver, guard := new(counting), socket.Guard{Sources: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}
	udp, _ := servePort(t, &socket.Port{MayPause: time.Millisecond, Guard: guard}, receiver)
	sendFrom := func(lastByte byte) {
		conn, err := net.DialUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, lastByte)}, udp.Addr().(*net.UDPAddr))
		if err != nil {
			t.Skip("this system has only one loopback address:", err)
		}
		defer conn.Close()
		_, err = conn.Write([]byte("data"))
		testenv.Must(t, err)
	}
	const stranger, digitizer = 2, 1
	for sent := int64(1); sent <= 50; sent++ {
		sendFrom(digitizer)
		ingesttest.Eventually(t, "the digitizer's datagram is passed on", func() bool {
			sendFrom(stranger) // so that the port is never silent
			return receiver.taken.Load() == sent
		})
	}
}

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

func TestRefusedDatagramsDoNotHoldUpThoseBeforeThem(t *testing.T) {
	t.Parallel()
	udp, err := socket.ListenUDP(t.Context(), "127.0.0.1:0")
	testenv.Must(t, err)
	defer udp.Close()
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
	receiver := new(counting)
	config := ingesttest.Config(t, "topics: {m.d.s: {class: measurement, key: k, counts: {type: int16}}}")
	port := socket.Port{
		Intake: ingesttest.New(t, config, disk.OS, t.TempDir()), MayPause: time.Millisecond,
		Guard:       socket.Guard{Sources: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}},
		NewReceiver: func() socket.Receiver { return receiver },
	}
	running, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	serving.Go(func() { port.Serve(running, udp) })
	for sent := int64(1); sent <= 50; sent++ {
		sendFrom(digitizer)
		ingesttest.Eventually(t, "the digitizer's datagram is passed on", func() bool {
			sendFrom(stranger) // so that the port is never silent
			return receiver.taken.Load() == sent
		})
	}
}

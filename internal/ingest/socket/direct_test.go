package socket_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// heldUp takes numbered datagrams, and is held up by the first that is read directly.
type heldUp struct {
	counting
	t       *testing.T
	stalled atomic.Bool
	goOn    <-chan struct{}
}

func (s *heldUp) Take(_ context.Context, datagram []byte, _ time.Duration) {
	if !s.stalled.Load() && bytes.Contains(debug.Stack(), []byte("directReader")) {
		s.stalled.Store(true)
		<-s.goOn
	}
	if got, want := binary.LittleEndian.Uint64(datagram), uint64(s.taken.Add(1)); got != want {
		s.t.Errorf("datagram %d came in the place of %d", got, want)
	}
}

func TestTheSocketIsStillEmptiedInOrderWhenADirectReadIsHeldUp(t *testing.T) {
	t.Parallel()
	stall, endStall := context.WithCancel(t.Context())
	defer endStall()
	receiver := &heldUp{t: t, goOn: stall.Done()}
	udp, stop := servePort(t, &socket.Port{MayPause: 10 * time.Millisecond}, receiver)
	if !udp.Pauses() {
		t.Skip("net.core.rmem_max is too low for a port to pause")
	}
	conn, err := net.DialUDP("udp", nil, udp.Addr().(*net.UDPAddr))
	testenv.Must(t, err)
	defer conn.Close()
	var sent uint64
	send := func() {
		sent++
		_, err := conn.Write(binary.LittleEndian.AppendUint64(nil, sent))
		testenv.Must(t, err)
	}

	ingesttest.Eventually(t, "a calm stream is read directly", func() bool {
		send()
		return receiver.stalled.Load()
	})
	for range 3 {
		send()
		ingesttest.Eventually(t, "the listener empties the socket", udp.Empty)
	}
	endStall()
	for range 100 {
		send()
	}
	if stop(); receiver.taken.Load() != int64(sent) {
		t.Errorf("%d of %d datagrams were passed on", receiver.taken.Load(), sent)
	}
}

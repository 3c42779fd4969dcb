package socket

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
)

const (
	largestDatagram = 64 << 10
	// A sender of datagrams cannot be slowed, so this many bytes of them can wait in memory, and as many in the kernel if it allows.
	inboxBytes, inboxDatagrams = 16 << 20, 128 << 10
	// A port that pauses passes datagrams on in batches of up to this many bytes. A shorter pause than the least would save nothing.
	worthWaking, leastPause = 256 << 10, 500 * time.Microsecond
)

// Receiver reads the datagrams of one port.
type Receiver interface {
	// Take reads a datagram that came after the given wait. It must not keep it.
	Take(ctx context.Context, datagram []byte, waited time.Duration)
	// Dropped says that the kernel had no room for so many.
	Dropped(ctx context.Context, datagrams int)
	Lingerer
}

// Port is a feed over UDP.
type Port struct {
	Name        string
	Intake      *ingest.Intake
	Guard       Guard
	NewReceiver func() Receiver
	// MayPause is how long datagrams may gather in the kernel once it has been emptied. Waking up for each costs more than reading it.
	MayPause time.Duration

	mu      sync.Mutex
	inbox   inbox
	arrived chan struct{}
	flushes chan chan struct{}
	once    sync.Once
}

// UDP is a socket, with the count of drops that has been reported. It outlives a feed that is reloaded.
type UDP struct {
	*net.UDPConn
	drops uint32
}

// ListenUDP opens a socket for a Port.
func ListenUDP(ctx context.Context, address string) (*UDP, error) {
	conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", address)
	if err != nil {
		return nil, err
	}
	socket := &UDP{UDPConn: conn.(*net.UDPConn)}
	if err := errors.Join(socket.SetReadBuffer(inboxBytes), socket.countDrops()); err != nil {
		slog.Warn("datagrams may be dropped, and not counted", "address", address, "error", err)
	}
	return socket, nil
}

// Addr is where the socket listens.
func (u *UDP) Addr() net.Addr { return u.LocalAddr() }

// newDrops takes the kernel's running count, which wraps, and which an older datagram can have less of.
func (u *UDP) newDrops(count uint32) int {
	added := int32(count - u.drops)
	if added <= 0 {
		return 0
	}
	u.drops = count
	return int(added)
}

// inbox is datagrams, one after another.
type inbox struct {
	data  []byte
	marks []mark
}

// mark is where a datagram ends, and how many were dropped before it.
type mark struct{ end, dropped int }

func (p *Port) prepare() {
	p.once.Do(func() { p.arrived, p.flushes = make(chan struct{}, 1), make(chan chan struct{}) })
}

// Serve reads a socket until ctx ends and it is drained. It leaves the socket open.
func (p *Port) Serve(ctx context.Context, socket *UDP) {
	p.prepare()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		p.listen(ctx, socket)
	}()
	receiver, timer := p.NewReceiver(), time.NewTimer(0)
	var spare inbox
	for {
		if due := receiver.Deadline(); !due.IsZero() {
			timer.Reset(time.Until(due))
		}
		began := time.Now()
		select {
		case <-p.arrived:
			p.deliver(ctx, receiver, &spare, time.Since(began))
		case <-timer.C:
			if !p.deliver(ctx, receiver, &spare, time.Since(began)) {
				receiver.Expired(ctx)
			}
		case flushed := <-p.flushes:
			p.deliver(ctx, receiver, &spare, 0)
			receiver.Flush(ctx)
			close(flushed)
		case <-drained:
			p.deliver(ctx, receiver, &spare, 0)
			receiver.Close(ctx)
			return
		}
	}
}

func (p *Port) deliver(ctx context.Context, receiver Receiver, taken *inbox, waited time.Duration) bool {
	p.mu.Lock()
	*taken, p.inbox = p.inbox, inbox{taken.data[:0], taken.marks[:0]}
	p.mu.Unlock()
	p.Intake.Metrics.FeedBytes.WithLabelValues(p.Name).Add(float64(len(taken.data)))
	start := 0
	for _, m := range taken.marks {
		if m.dropped > 0 {
			p.Intake.Metrics.DroppedDatagrams.WithLabelValues(p.Name).Add(float64(m.dropped))
			receiver.Dropped(ctx, m.dropped)
		}
		if m.end > start {
			receiver.Take(ctx, taken.data[start:m.end], waited)
		}
		start, waited = m.end, 0
	}
	return len(taken.marks) > 0
}

// listen empties the socket into the inbox. A datagram tells of the drops before it, and a silence is the time to ask for those after the last.
func (p *Port) listen(ctx context.Context, socket *UDP) {
	datagram, control := make([]byte, largestDatagram), make([]byte, 64)
	var stopAt time.Time
	pause := min(socket.safePause(), p.MayPause)
	for patience := quiet; stopAt.IsZero() || time.Now().Before(stopAt); {
		stopping := ctx.Err() != nil
		if stopping && stopAt.IsZero() {
			stopAt, patience = time.Now().Add(keptUp), quiet
		}
		_ = socket.SetReadDeadline(time.Now().Add(patience)) // if it is closed, the read says so
		n, controlSize, _, source, err := socket.ReadMsgUDPAddrPort(datagram, control)
		patience = quiet
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			if !socket.isEmpty() { // the daemon was stalled past the deadline
				continue
			}
			p.post(nil, socket.newDrops(socket.askDrops()))
			p.wakeIfWaiting()
			if stopping {
				return
			}
			patience = keptUp
		case err != nil:
			slog.Error("could not read a datagram", "feed", p.Name, "error", err)
			p.wakeIfWaiting()
			sleep.For(ctx, redialEvery)
		case p.Guard.checkAddress(source.Addr()) != nil:
			p.Intake.Metrics.RefusedConnections.WithLabelValues(p.Name).Inc()
			p.wakeIfWaiting()
		default:
			if size := p.post(datagram[:n], socket.newDrops(socket.dropsIn(control[:controlSize]))); size >= worthWaking || pause < leastPause {
				p.wake()
			} else if socket.isEmpty() {
				p.wake()
				time.Sleep(pause)
			}
		}
	}
}

// post returns the bytes that the inbox then has. It waits for room, and meanwhile the kernel drops what it cannot hold.
func (p *Port) post(datagram []byte, dropped int) (size int) {
	if len(datagram) == 0 && dropped == 0 {
		return 0
	}
	for p.mu.Lock(); len(p.inbox.data) >= inboxBytes || len(p.inbox.marks) >= inboxDatagrams; p.mu.Lock() {
		p.mu.Unlock()
		p.wake()
		time.Sleep(time.Millisecond)
	}
	defer p.mu.Unlock()
	p.inbox.data = append(p.inbox.data, datagram...)
	p.inbox.marks = append(p.inbox.marks, mark{len(p.inbox.data), dropped})
	return len(p.inbox.data)
}

// wakeIfWaiting passes on the datagrams that were held back for more, when no more have come.
func (p *Port) wakeIfWaiting() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.inbox.marks) > 0 {
		p.wake()
	}
}

func (p *Port) wake() {
	select {
	case p.arrived <- struct{}{}:
	default:
	}
}

// Flush writes what has come so far to the spool.
func (p *Port) Flush(ctx context.Context) error {
	p.prepare()
	time.Sleep(2 * quiet) // for what is still in the socket
	flushed := make(chan struct{})
	select {
	case p.flushes <- flushed:
	case <-ctx.Done():
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

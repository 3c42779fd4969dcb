package socket

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
)

// A sender of datagrams cannot be slowed, so this many bytes of them can wait in memory, and as many in the kernel if it allows.
// A short limits.memory cuts the first. Each datagram counts as at least so many bytes.
const inboxBytes, leastInbox, leastDatagram = 16 << 20, 1 << 20, 128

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
	// MayPause is the longest that the port lets datagrams gather in the kernel, once it has emptied the socket.
	MayPause time.Duration

	// receiving is held from a read of the socket until its datagrams are in the inbox. It is taken before mu.
	receiving            sync.Mutex
	directRead, restEnds *time.Timer

	mu      sync.Mutex
	inbox   inbox
	arrived chan struct{}
	flushes chan chan struct{}
	once    sync.Once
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
	const never = math.MaxInt64
	p.directRead, p.restEnds = time.NewTimer(never), time.NewTimer(never)
	drained, pauses := make(chan struct{}), pauses{kernelBuffer: socket.kernelBuffer(), longest: p.MayPause}
	go func() {
		defer close(drained)
		p.listen(ctx, socket, pauses)
	}()
	receiver, timer := p.NewReceiver(), time.NewTimer(0)
	direct := &directReader{Port: p, socket: socket, pauses: pauses, receiver: receiver}
	var spare inbox
	for {
		if due := receiver.Deadline(); !due.IsZero() {
			timer.Reset(time.Until(due))
		}
		began := time.Now()
		select {
		case <-p.arrived:
			p.deliver(ctx, receiver, &spare, time.Since(began))
		case <-p.directRead.C:
			waited := time.Since(began)
			if p.deliver(ctx, receiver, &spare, waited) {
				waited = 0
			}
			direct.read(ctx, waited)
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
		p.pass(ctx, receiver, taken.data[start:m.end], m.dropped, waited)
		start, waited = m.end, 0
	}
	return len(taken.marks) > 0
}

// pass tells the receiver of the datagrams that were dropped before one, and gives it that one unless it is empty.
func (p *Port) pass(ctx context.Context, receiver Receiver, datagram []byte, dropped int, waited time.Duration) {
	if dropped > 0 {
		p.Intake.Metrics.DroppedDatagrams.WithLabelValues(p.Name).Add(float64(dropped))
		receiver.Dropped(ctx, dropped)
	}
	if len(datagram) > 0 {
		receiver.Take(ctx, datagram, waited)
	}
}

// admitted returns a datagram's data, or nil if its sender is not allowed.
func (p *Port) admitted(d datagram) []byte {
	if p.Guard.checkAddress(d.source) != nil {
		p.Intake.Metrics.RefusedConnections.WithLabelValues(p.Name).Inc()
		return nil
	}
	return d.data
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

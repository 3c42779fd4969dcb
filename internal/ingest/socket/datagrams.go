package socket

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
)

const (
	// A flood of datagrams must not keep a port from noticing that it is to stop.
	datagramsAtOnce = 64
	// A sender of datagrams cannot be slowed, so this many bytes of them can wait in memory, and as many in the kernel if it allows.
	// A short limits.memory cuts the first. Each datagram counts as at least so many bytes.
	inboxBytes, leastInbox, leastDatagram = 16 << 20, 1 << 20, 128
	// A port that pauses passes datagrams on in batches of up to this many bytes.
	worthWaking = 256 << 10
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
	// MayPause is the longest that datagrams may gather in the kernel once it has been emptied.
	MayPause time.Duration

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

// listen empties the socket into the inbox until ctx ends, and then takes what the socket still has.
func (p *Port) listen(ctx context.Context, socket *UDP) {
	pauses, sinceEmpty := pauses{kernelBuffer: socket.kernelBuffer(), longest: p.MayPause}, 0
	var woke, stopAt time.Time
	for patience := quiet; stopAt.IsZero() || time.Now().Before(stopAt); {
		stopping := ctx.Err() != nil
		if stopping && stopAt.IsZero() {
			stopAt, patience = time.Now().Add(keptUp), quiet
		}
		emptying := time.Now()
		read, emptied := p.takeWaiting(ctx, socket)
		sinceEmpty += read
		if read > 0 {
			patience = quiet
		}
		if time.Since(woke) >= p.MayPause && read > 0 { // as it is for the first datagram after a silence
			woke = time.Now()
			p.wakeIfWaiting()
		}
		if !emptied {
			continue
		}
		pause := pauses.next(sinceEmpty)
		sinceEmpty = 0
		if read > 0 && pause > 0 {
			if time.Since(emptying) < pause { // passing them on may have had to wait
				time.Sleep(pause)
			}
			continue
		}
		if p.wakeIfWaiting(); socket.await(patience) {
			continue
		}
		// A datagram tells of the drops before it, so a silence is the time to ask for those after the last.
		p.post(nil, socket.newDrops(socket.askDrops()))
		if p.wakeIfWaiting(); stopping {
			return
		}
		patience = keptUp
	}
}

// takeWaiting moves datagrams to the inbox until the socket is empty or a batch is read.
// It returns about the room that they took in the kernel, and whether there is no more to read for now.
func (p *Port) takeWaiting(ctx context.Context, socket *UDP) (read int, emptied bool) {
	const kernelOverhead = 1 << 10
	for taken := 0; taken < datagramsAtOnce; taken += slotCount {
		datagrams, err := socket.receive()
		if err != nil && !errors.Is(err, syscall.EAGAIN) {
			slog.Error("could not read a datagram", "feed", p.Name, "error", err)
			p.wakeIfWaiting()
			sleep.For(ctx, redialEvery)
			return 0, true
		}
		for _, d := range datagrams {
			read += len(d.data) + kernelOverhead
			if p.Guard.checkAddress(d.source) != nil {
				p.Intake.Metrics.RefusedConnections.WithLabelValues(p.Name).Inc()
				p.post(nil, d.dropped)
			} else if p.post(d.data, d.dropped) >= worthWaking {
				p.wake()
			}
		}
		if len(datagrams) < slotCount {
			return read, true
		}
	}
	return read, false
}

// post returns the bytes that the inbox then has. It waits for room, and meanwhile the kernel drops what it cannot hold.
func (p *Port) post(datagram []byte, dropped int) (size int) {
	if len(datagram) == 0 && dropped == 0 {
		return 0
	}
	room := p.Intake.Rules().BufferSize(leastInbox, inboxBytes)
	for p.mu.Lock(); max(len(p.inbox.data), leastDatagram*len(p.inbox.marks)) >= room; p.mu.Lock() {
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

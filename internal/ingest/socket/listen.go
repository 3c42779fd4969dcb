package socket

import (
	"context"
	"errors"
	"log/slog"
	"syscall"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// A flood of datagrams must not keep a port from noticing that it is to stop.
	datagramsAtOnce = 64
	// A port that pauses passes datagrams on in batches of up to this many bytes.
	worthWaking = 256 << 10
)

// listen empties the socket into the inbox until ctx ends, and then takes what the socket still has.
func (p *Port) listen(ctx context.Context, socket *UDP, pauses pauses) {
	into, sinceEmpty := new(slots), 0
	var woke, stopAt time.Time
	for patience := quiet; stopAt.IsZero() || time.Now().Before(stopAt); {
		stopping := ctx.Err() != nil
		if stopping && stopAt.IsZero() {
			stopAt, patience = time.Now().Add(keptUp), quiet
		}
		emptying := time.Now()
		read, emptied := p.takeWaiting(ctx, socket, into)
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
			switch {
			case time.Since(emptying) >= pause: // passing them on had to wait
			case pauses.calm == calmPauses && !stopping:
				p.rest(&pauses)
			default:
				time.Sleep(pause)
			}
			continue
		}
		if p.wakeIfWaiting(); socket.await(patience) {
			continue
		}
		p.postLastDrops(socket)
		if p.wakeIfWaiting(); stopping {
			return
		}
		patience = keptUp
	}
}

// postLastDrops is for a silence, since a datagram tells only of the drops before it.
func (p *Port) postLastDrops(socket *UDP) {
	p.receiving.Lock()
	defer p.receiving.Unlock()
	p.post(nil, socket.newDrops(socket.askDrops()))
}

// takeWaiting moves datagrams to the inbox until the socket is empty or a batch is read.
// It returns about the room that they took in the kernel, and whether there is no more to read for now.
func (p *Port) takeWaiting(ctx context.Context, socket *UDP, into *slots) (read int, emptied bool) {
	p.receiving.Lock()
	defer p.receiving.Unlock()
	for taken := 0; taken < datagramsAtOnce; taken += slotCount {
		datagrams, err := socket.receive(into)
		if err != nil && !errors.Is(err, syscall.EAGAIN) {
			slog.Error("could not read a datagram", "feed", p.Name, "error", err)
			p.wakeIfWaiting()
			sleep.For(ctx, redialEvery)
			return 0, true
		}
		for _, d := range datagrams {
			if read += d.kernelSize(); p.post(p.admitted(d), d.dropped) >= worthWaking {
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
	if p.hasWaiting() {
		p.wake()
	}
}

func (p *Port) hasWaiting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.inbox.marks) > 0
}

func (p *Port) wake() {
	select {
	case p.arrived <- struct{}{}:
	default:
	}
}

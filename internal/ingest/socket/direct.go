package socket

import (
	"context"
	"time"
)

// Waking one goroutine to fill the inbox and another to empty it is about a tenth of the cost of a calm stream. So while a
// stream is calm the listener rests, and the goroutine that serves the receiver reads the socket itself after each pause.
// The listener is back as soon as one such read finds the calm over, or is late because the receiver is held up.

// rest is the listener's side of that.
func (p *Port) rest(pauses *pauses) {
	p.scheduleDirectRead(pauses)
	<-p.restEnds.C
}

// scheduleDirectRead is called when the socket has just been seen nearly empty.
func (p *Port) scheduleDirectRead(pauses *pauses) {
	p.directRead.Reset(pauses.whenCalm())
	p.restEnds.Reset(pauses.longestUnread())
}

// directReader is the serving goroutine's side.
type directReader struct {
	*Port
	socket   *UDP
	pauses   pauses
	receiver Receiver
	slots    slots
}

// read hands the receiver what has gathered in the socket during a pause.
func (r *directReader) read(ctx context.Context, waited time.Duration) {
	if r.socket.kernelBytes() > r.pauses.calmBytes() {
		r.endRest()
		return
	}
	r.scheduleDirectRead(&r.pauses) // now and not afterwards, or an idle thread would wake for the rest's former end
	read, passed, emptied := 0, 0, false
	for !emptied && read <= r.pauses.calmBytes() {
		datagrams := r.receiveNext()
		for _, d := range datagrams {
			read += d.kernelSize()
			data := r.admitted(d)
			r.pass(ctx, r.receiver, data, d.dropped, waited)
			passed, waited = passed+len(data), 0
		}
		emptied = len(datagrams) < slotCount
	}
	r.Intake.Metrics.FeedBytes.WithLabelValues(r.Name).Add(float64(passed))
	if !r.pauses.showsCalm(read) || ctx.Err() != nil {
		r.endRest()
	}
}

func (p *Port) endRest() {
	p.directRead.Stop()
	p.restEnds.Reset(0)
}

// receiveNext returns nothing if the listener is back, since the listener may hold datagrams that came before those in the socket.
func (r *directReader) receiveNext() []datagram {
	if !r.receiving.TryLock() {
		return nil
	}
	defer r.receiving.Unlock()
	if r.hasWaiting() {
		return nil
	}
	datagrams, _ := r.socket.receive(&r.slots) // the listener reports a fault that lasts
	return datagrams
}

package framefeed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/wire/frames"
)

const (
	// idleAfter is how long the last unit waits for a next one to confirm it.
	idleAfter = 20 * time.Millisecond
	leastRead = 256 << 10
)

// Decoded reads a connection, or a port's datagrams, by the feed's layout, and hands the rows to a plain stream.
type Decoded struct {
	plain   *Stream
	decoder *frames.Decoder
	sink    sink
	buffer  []byte
	// idleAt is set while bytes wait for more.
	idleAt time.Time
	// datagramRows is those of the latest, by which dropped ones are reckoned.
	datagramRows int
}

// NewDecoded returns a reader that counts on from where the last one ended.
func (f *Feed) NewDecoded() *Decoded {
	d := &Decoded{plain: f.NewStream()}
	d.sink = sink{plain: d.plain, letters: f.newBatch()}
	d.decoder = frames.NewDecoder(&f.Layout, f.Sample, f.RowSize()/f.Sample.Type.Size(), &d.sink)
	return d
}

// Buffer returns where the next bytes go. It grows only as far as a few units need.
func (d *Decoded) Buffer() []byte {
	if cap(d.buffer)-len(d.buffer) < leastRead/2 {
		d.buffer = slices.Grow(d.buffer, leastRead)
	}
	return d.buffer[len(d.buffer):cap(d.buffer)]
}

// Received takes the units that n more bytes confirm.
func (d *Decoded) Received(ctx context.Context, n int, waited time.Duration) {
	d.buffer, d.sink.waited = d.buffer[:len(d.buffer)+n], d.sink.waited+waited
	if d.decode(ctx, false); d.plain.inBurst { // a long packet that comes slowly is no silence
		d.plain.hearAt(time.Now())
	}
	if len(d.buffer) > 0 {
		d.idleAt = time.Now().Add(idleAfter)
	}
}

func (d *Decoded) decode(ctx context.Context, idle bool) {
	d.sink.ctx, d.idleAt = ctx, time.Time{}
	d.buffer = d.buffer[:copy(d.buffer, d.buffer[d.decoder.Decode(d.buffer, idle):])]
}

func (d *Decoded) salvage(ctx context.Context) {
	d.sink.ctx = ctx
	d.buffer = d.buffer[:copy(d.buffer, d.buffer[d.decoder.Salvage(d.buffer):])]
}

// Take reads one datagram.
func (d *Decoded) Take(ctx context.Context, datagram []byte, waited time.Duration) {
	d.sink.ctx, d.sink.waited = ctx, d.sink.waited+waited
	switch rows, err := d.decoder.Datagram(datagram); {
	case errors.Is(err, frames.ErrLate):
		d.sink.refuse(datagram, deadletter.Refuse(deadletter.Late, "%v", err))
	case err != nil:
		d.sink.refuse(datagram, deadletter.Refuse(deadletter.Misaligned, "%v", err))
	case rows > 0:
		d.datagramRows = rows
	}
}

// Dropped counts datagrams that the kernel had no room for. With no counter to do so, it also leaves their time empty.
func (d *Decoded) Dropped(ctx context.Context, datagrams int) {
	f, rows := d.plain.feed, float64(datagrams*max(d.datagramRows, 1))
	f.intake.Lose(f.name, ingest.KernelDrop, rows*float64(len(f.Channels)))
	if f.Layout.Counter.Size > 0 {
		d.sink.counted += rows
		d.decoder.Dropped(rows)
	} else if d.plain.inBurst {
		d.plain.skip(ctx, rows)
	}
}

// Deadline is the plain stream's, or when the waiting bytes are taken as they are.
func (d *Decoded) Deadline() time.Time {
	if due := d.plain.Deadline(); d.idleAt.IsZero() || !due.IsZero() && due.Before(d.idleAt) {
		return due
	}
	return d.idleAt
}

// Expired does what is due.
func (d *Decoded) Expired(ctx context.Context) {
	if !d.idleAt.IsZero() && (!time.Now().Before(d.idleAt) || d.plain.listening) {
		d.decode(ctx, true)
		return
	}
	if d.plain.listening {
		d.salvage(ctx)
		d.leaveCount()
	}
	if d.plain.Expired(ctx); !d.plain.inBurst {
		d.decoder.Pause()
	}
}

// Flush writes every whole unit.
func (d *Decoded) Flush(ctx context.Context) {
	d.decode(ctx, true)
	d.plain.Flush(ctx)
}

// Close ends the burst, and makes a dead letter of a last part of a unit.
func (d *Decoded) Close(ctx context.Context) {
	if d.salvage(ctx); len(d.buffer) > 0 {
		d.sink.refuse(d.buffer, deadletter.Refuse(deadletter.Fragment, "the connection ended %d bytes into a packet or a row: if the sender ended it, check the layout", len(d.buffer)))
	}
	d.leaveCount()
	d.plain.Close(ctx)
}

// leaveCount comes before each end of a burst, since a connection whose cable was pulled stays open after the next has begun.
func (d *Decoded) leaveCount() {
	if d.plain.inBurst {
		d.plain.feed.count = d.decoder.Count
	}
}

// sink gives what a decoder finds to a plain stream.
type sink struct {
	ctx     context.Context // of the call that the decoder is in
	plain   *Stream
	letters *ingest.Batch
	waited  time.Duration
	// counted is rows that are already reported lost, and that the counter has yet to show.
	counted float64
}

func (s *sink) Rows(rows []byte, stride int) {
	for ; len(rows) > 0; s.waited = 0 {
		rows = s.plain.add(s.ctx, rows, stride, s.waited)
	}
}

func (s *sink) Gap(rows float64) {
	if f := s.plain.feed; s.plain.skip(s.ctx, rows) && rows > s.counted {
		f.intake.Lose(f.name, ingest.Gap, (rows-s.counted)*float64(len(f.Channels)))
	}
	s.counted = 0
}

func (s *sink) Restart(missing float64) {
	s.plain.endBurst(s.ctx)
	s.plain.sentLast = false // so what follows is no backlog of the burst before
	if missing > 0 {
		now := time.Now()
		s.plain.takeTurn()
		s.plain.feed.anchor(now, false)
		s.Gap(missing)
	}
	s.counted = 0
}

func (s *sink) Earlier() frames.Count {
	f := s.plain.feed
	f.awaitTurn()
	defer func() { <-f.turn }()
	return f.count
}

func (s *sink) Resume() { s.plain.resume() }

func (s *sink) Time(at int64) { s.plain.setTime(s.ctx, at) }

func (s *sink) Skipped(data []byte) {
	s.refuse(data, deadletter.Refuse(deadletter.Misaligned, "%d bytes fit no packet or row: the stream slipped, or if this goes on, the layout is wrong", len(data)))
}

func (s *sink) refuse(data []byte, refusal *deadletter.Refusal) {
	s.plain.feed.refuse(s.ctx, s.letters, data, refusal)
}

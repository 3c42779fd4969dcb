package framefeed

import (
	"context"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// secondLook is how long a silence is listened to again, since a process that was paused sees one too.
const secondLook = 5 * time.Millisecond

// Stream reads one connection of a feed.
type Stream struct {
	feed *Feed
	// own holds the bytes that arrive between bursts, while the turn may be another connection's.
	own []byte
	// kept is how many of those the last burst left.
	kept    int
	inBurst bool
	// sentLast is set unless the device has started anew since this connection's last burst.
	sentLast  bool
	silentAt  time.Time
	listening bool // a second time
	// Of the time since gaugedAt, so much was spent waiting for bytes.
	gaugedAt time.Time
	waited   time.Duration
}

// NewReader returns the reader for a new connection, whose first data starts a burst.
func (f *Feed) NewReader() socket.Stream {
	if f.Layout.Plain() {
		return f.NewStream()
	}
	return f.NewDecoded()
}

// NewStream returns a reader of plain rows.
func (f *Feed) NewStream() *Stream {
	return &Stream{feed: f}
}

// opening is how many bytes start a burst: a row, or the beginning of one that is too large for each connection to hold.
func (s *Stream) opening() int {
	const largest = MaxChannels * 8
	return min(s.feed.splitter.RowSize(), max(largest, s.kept+1))
}

// Buffer returns where the next bytes go.
func (s *Stream) Buffer() []byte {
	if s.inBurst {
		return s.feed.splitter.Buffer()
	}
	s.own = slices.Grow(s.own, s.opening()-len(s.own))
	return s.own[len(s.own):s.opening()]
}

// Received takes n more bytes, and writes the rows that are due.
func (s *Stream) Received(ctx context.Context, n int, waited time.Duration) {
	if s.inBurst {
		s.feed.splitter.Received(n)
		s.heard(ctx, waited)
	} else if s.own = s.own[:len(s.own)+n]; len(s.own) >= s.opening() {
		s.startBurst()
		s.heard(ctx, 0)
	}
}

// add is Received for whole rows that lie elsewhere, a stride apart. It returns those that it has not taken yet.
func (s *Stream) add(ctx context.Context, rows []byte, stride int, waited time.Duration) (rest []byte) {
	if !s.inBurst {
		s.startBurst()
		waited = 0
	}
	rest = s.feed.splitter.Add(rows, stride)
	s.heard(ctx, waited)
	return rest
}

func (s *Stream) startBurst() {
	arrival := time.Now()
	sameConnection := s.takeTurn()
	s.feed.anchor(arrival, sameConnection)
}

// heard follows the arrival of bytes in a burst, after some wait for them.
func (s *Stream) heard(ctx context.Context, waited time.Duration) {
	f, now := s.feed, time.Now()
	if f.oldest.IsZero() && f.waitingRows() > 0 {
		f.oldest = now
	}
	if f.AtTrigger {
		f.noteTriggerRow(now)
	} else {
		f.watchPace(ctx, now, waited)
	}
	if f.splitter.Full() || !now.Before(f.writeDue()) {
		f.write(ctx)
	}
	if f.wrote.After(now) { // a write may have had to wait
		s.hearAt(f.wrote)
	} else {
		s.hearAt(now)
	}
	s.gauge(now, waited)
}

// gauge tells the spool when the stream has kept its reader busy for more than a fifth of the time. That is a lot,
// because the rest includes the reading of the socket, and on a busy host the wait for a core.
func (s *Stream) gauge(now time.Time, waited time.Duration) {
	const span = 50 * time.Millisecond
	s.waited += waited
	if passed := now.Sub(s.gaugedAt); passed >= span {
		if s.waited < passed*4/5 {
			s.feed.intake.Spool.NoteRush()
		}
		s.gaugedAt, s.waited = now, 0
	}
}

func (s *Stream) hearAt(now time.Time) { s.silentAt, s.listening = now.Add(s.feed.BurstGap), false }

// takeTurn reports whether the burst before came from this connection too.
func (s *Stream) takeTurn() (sameConnection bool) {
	f := s.feed
	f.awaitTurn()
	f.keepProblem()
	sameConnection = f.sender == s && s.sentLast
	f.sender, s.sentLast = s, true
	f.capacity = f.findCapacity()
	f.splitter.Reset(f.capacity / f.splitter.RowSize())
	f.splitter.Received(copy(f.splitter.Buffer(), s.own))
	s.own, s.inBurst, s.gaugedAt, s.waited = nil, true, time.Now(), 0
	s.hearAt(s.gaugedAt)
	return sameConnection
}

// endBurst keeps a part of a row for the connection's next burst, which its bytes go on to complete.
func (s *Stream) endBurst(ctx context.Context) {
	if s.inBurst {
		s.feed.write(ctx)
		s.feed.expireProblem()
		s.own = append(s.own, s.feed.splitter.Fragment()...)
		s.kept, s.inBurst = len(s.own), false
		<-s.feed.turn
	}
}

// Deadline is the end of the linger, or of the silence that ends the burst.
func (s *Stream) Deadline() time.Time {
	if !s.inBurst {
		return time.Time{}
	}
	if due := s.feed.writeDue(); !s.feed.oldest.IsZero() && due.Before(s.silentAt) {
		return due
	}
	return s.silentAt
}

// Expired writes the waiting rows, and ends the burst if the silence has lasted.
func (s *Stream) Expired(ctx context.Context) {
	switch {
	case !s.inBurst:
	case time.Now().Before(s.silentAt):
		s.feed.write(ctx)
	case s.listening:
		s.endBurst(ctx)
	default:
		s.silentAt, s.listening = time.Now().Add(secondLook), true
	}
}

// Flush writes every whole row.
func (s *Stream) Flush(ctx context.Context) {
	if s.inBurst {
		s.feed.write(ctx)
	}
}

// Close ends the burst, and makes a dead letter of a last part of a row.
func (s *Stream) Close(ctx context.Context) {
	s.endBurst(ctx)
	if len(s.own) == 0 {
		return
	}
	f := s.feed
	f.refuse(ctx, f.newBatch(), s.own, deadletter.Refuse(deadletter.Fragment,
		"the connection ended %d bytes into a row of %d: if the sender ended it, check sample and channels", len(s.own), f.splitter.RowSize()))
}

package linefeed

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

const (
	// The buffer starts small, for the many quiet connections, and grows for the few busy ones.
	firstBuffer, busyBuffer = 4 << 10, 256 << 10
	// quotePatience is how long an open string may hold up the lines behind it.
	quotePatience = time.Second
)

// Stream reads the lines of one connection.
type Stream struct {
	reader
	buffer []byte
	// heldSince is when a whole line first waited behind an open string, or zero.
	heldSince time.Time
	// While an overlong line goes by, parts counts its dead letters so far.
	parts    int
	overlong *topology.Topic
}

// NewStream returns a stream whose times are in units of precision.
func NewStream(intake *ingest.Intake, feed string, precision time.Duration) *Stream {
	return &Stream{reader: newReader(intake, feed, precision), buffer: make([]byte, 0, firstBuffer)}
}

// Buffer returns where the next bytes go.
func (s *Stream) Buffer() []byte {
	if len(s.buffer) == cap(s.buffer) {
		s.buffer = slices.Grow(s.buffer, len(s.buffer))
	}
	return s.buffer[len(s.buffer):cap(s.buffer)]
}

// Received takes the lines that n more bytes complete.
func (s *Stream) Received(ctx context.Context, n int, _ time.Duration) {
	s.buffer = s.buffer[:len(s.buffer)+n]
	busy := len(s.buffer) == cap(s.buffer) && cap(s.buffer) < busyBuffer
	s.consume(ctx, true)
	if busy {
		s.buffer = slices.Grow(s.buffer, 2*cap(s.buffer))
	}
}

func (s *Stream) consume(ctx context.Context, moreToCome bool) {
	const linesPerCheck = 64
	now := time.Now()
	s.arrive(now)
	limit := s.batch.Limits().LineSize
	rest := s.skipOverlong(s.buffer)
	for count := 1; len(rest) > 0; count++ {
		length := s.addExpected(rest)
		if length == 0 {
			patient := moreToCome && len(rest) <= limit && (s.heldSince.IsZero() || now.Sub(s.heldSince) < quotePatience)
			line, ended := lineproto.NextLine(rest, patient)
			if !ended {
				break
			}
			s.add(line)
			length = len(line) + 1
		}
		rest, s.heldSince = rest[length:], time.Time{}
		if count%linesPerCheck == 0 && s.batch.Ripe() {
			s.Flush(ctx)
		}
	}
	if len(rest) > limit {
		s.overlong = s.topicOf(rest)
		s.refuseOverlong(rest)
		rest = nil
	}
	if bytes.IndexByte(rest, '\n') < 0 || !moreToCome {
		s.heldSince = time.Time{}
	} else if s.heldSince.IsZero() {
		s.heldSince = now
	}
	s.buffer = s.buffer[:copy(s.buffer, rest)]
	if s.batch.Ripe() {
		now = time.Time{}
	}
	s.batch.Flush(ctx, now)
}

// skipOverlong returns what follows the line that is being refused, if one is.
func (s *Stream) skipOverlong(data []byte) []byte {
	if s.parts == 0 {
		return data
	}
	part, rest, ended := bytes.Cut(data, []byte{'\n'})
	s.refuseOverlong(part)
	if ended {
		s.parts = 0
	}
	return rest
}

func (s *Stream) refuseOverlong(data []byte) {
	for part := range slices.Chunk(data, record.MaxValueSize) {
		s.parts++
		s.batch.RefusePart(s.overlong, "", part, s.tooLong(), s.parts)
	}
}

// Deadline is when samples are due, or when an open string has held up other lines for long enough.
func (s *Stream) Deadline() time.Time {
	due, release := s.batch.Due(), s.heldSince.Add(quotePatience)
	if !s.heldSince.IsZero() && (due.IsZero() || release.Before(due)) {
		return release
	}
	return due
}

// Expired writes what is due.
func (s *Stream) Expired(ctx context.Context) {
	s.consume(ctx, s.heldSince.IsZero() || time.Since(s.heldSince) < quotePatience)
}

// Flush writes every sample so far.
func (s *Stream) Flush(ctx context.Context) { s.batch.Flush(ctx, time.Time{}) }

// Close makes a dead letter of a last line with no newline, since its value may have been cut short.
func (s *Stream) Close(ctx context.Context) {
	s.consume(ctx, false)
	if !lineproto.Blank(s.buffer) {
		s.batch.Refuse(s.topicOf(s.buffer), "", s.buffer,
			deadletter.Refuse(deadletter.Fragment, "the connection ended in the middle of a line: end every line with a newline"))
	}
	s.Flush(ctx)
}

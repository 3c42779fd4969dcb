package linefeed

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

const (
	// restAfter is how long a silent connection keeps the memory that it borrowed.
	restAfter = 3 * time.Second
	// quotePatience is how long an open string may hold up the lines behind it.
	quotePatience = time.Second
)

// Stream reads the lines of one connection.
type Stream struct {
	reader
	buffer lineBuffer
	heard  time.Time
	// heldSince is when a whole line first waited behind an open string, or zero.
	heldSince time.Time
	// While an overlong line goes by, parts counts its dead letters so far.
	parts    int
	overlong *topology.Topic
}

// NewStream returns a stream whose times are in units of precision.
func NewStream(intake *ingest.Intake, feed string, precision time.Duration) *Stream {
	return &Stream{reader: newReader(intake, feed, precision), buffer: newLineBuffer(intake.Scratch)}
}

// Buffer returns where the next bytes go.
func (s *Stream) Buffer() []byte { return s.buffer.data[len(s.buffer.data):cap(s.buffer.data)] }

// Received takes the lines that n more bytes complete.
func (s *Stream) Received(ctx context.Context, n int, _ time.Duration) {
	b := &s.buffer
	b.data, s.heard = b.data[:len(b.data)+n], time.Now()
	if b.waitsForNewline(n, s.batch.Limits().LineSize) {
		b.makeRoom()
		return
	}
	busy := b.full()
	if s.consume(ctx, true); busy && cap(b.data) < busyBuffer && b.parked == nil {
		b.grow()
	}
}

func (s *Stream) consume(ctx context.Context, moreToCome bool) {
	defer s.unpark(ctx).Release()
	s.takeLines(ctx, moreToCome)
	before := cap(s.buffer.data)
	if s.buffer.makeRoom(); cap(s.buffer.data) < before {
		s.forgetLine()
	}
}

// forgetLine lets go of the last line, which would keep an earlier buffer in memory.
func (s *Stream) forgetLine() { s.parser, s.value = lineproto.Parser{}, block.Scalar{} }

func (s *Stream) unpark(ctx context.Context) (turn *memory.Hold) {
	turn, err := s.buffer.unpark(ctx)
	if err != nil { // the rest of the line is set aside, so that it is not taken for a whole one
		slog.Error("the start of a long line is lost", "feed", s.batch.Origin.Feed, "error", err)
		s.overlong, s.parts = nil, 1
	}
	return turn
}

func (s *Stream) takeLines(ctx context.Context, moreToCome bool) {
	const linesPerCheck = 32
	now := time.Now()
	s.arrive(now)
	limit := s.batch.Limits().LineSize
	rest := s.skipOverlong(s.buffer.data)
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
			s.arrive(now)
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
	s.buffer.data = s.buffer.data[:copy(s.buffer.data, rest)]
	if !s.batch.Ripe() {
		s.batch.Flush(ctx, now)
		return
	}
	s.Flush(ctx)
	s.arrive(now)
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

// Deadline is when samples are due, when an open string has held up other lines for long enough, or when to give back memory.
func (s *Stream) Deadline() time.Time {
	due, release := s.batch.Due(), s.heldSince.Add(quotePatience)
	switch {
	case !s.heldSince.IsZero() && (due.IsZero() || release.Before(due)):
		return release
	case due.IsZero() && !s.heard.IsZero() && (s.batch.Borrows() || s.buffer.hold.Size() > 0):
		return s.heard.Add(restAfter)
	}
	return due
}

// Expired writes what is due.
func (s *Stream) Expired(ctx context.Context) {
	s.consume(ctx, s.heldSince.IsZero() || time.Since(s.heldSince) < quotePatience)
	if s.batch.Due().IsZero() && time.Since(s.heard) >= restAfter {
		s.rest()
	}
}

func (s *Stream) rest() {
	s.heard = time.Time{}
	s.batch.Rest()
	s.checkPredictions()
	s.buffer.shrink()
	s.forgetLine()
}

// Flush writes every sample so far.
func (s *Stream) Flush(ctx context.Context) { s.batch.Flush(ctx, time.Time{}) }

// Close makes a dead letter of a last line with no newline, since its value may have been cut short.
func (s *Stream) Close(ctx context.Context) {
	defer s.unpark(ctx).Release()
	s.takeLines(ctx, false)
	if rest := s.buffer.data; !lineproto.Blank(rest) {
		s.batch.Refuse(s.topicOf(rest), "", rest,
			deadletter.Refuse(deadletter.Fragment, "the connection ended in the middle of a line: end every line with a newline"))
	}
	s.Flush(ctx)
	s.batch.Rest()
	s.buffer.hold.Release()
}

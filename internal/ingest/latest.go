package ingest

import (
	"context"
	"hash/crc64"
	"log/slog"
	"time"
)

const mostLatest, saveEvery = 50_000, time.Second

var latestTable = crc64.MakeTable(crc64.ECMA)

// Latest knows the last message from each of a feed's sources, since brokers and IOCs send that again on a new subscription.
type Latest struct {
	batch    *Batch
	bookmark string
	sources  map[string]*LastMessage
	changed  bool
	saved    time.Time

	// waiting is an earlier copy of the checksums. It can be saved once the batch has written all that is due by waitingFor.
	waiting    map[string]uint64
	waitingFor time.Time
}

// LastMessage is the checksum of one source's last message. A nil one knows of none.
type LastMessage struct {
	all   *Latest
	sum   uint64
	known bool
}

// NewLatest recalls what the feed had stored when it last ran. Its messages go to the batch.
func (b *Batch) NewLatest() *Latest {
	l := &Latest{batch: b, bookmark: "latest." + b.Origin.Feed, sources: map[string]*LastMessage{}}
	var sums map[string]uint64
	if err := b.intake.Bookmarks.Load(l.bookmark, &sums); err != nil {
		l.warn(err)
	}
	for source, sum := range sums {
		l.sources[source] = &LastMessage{l, sum, true}
	}
	return l
}

// Of returns the last message of a source, which the caller may keep. It is nil for a source that is one too many.
func (l *Latest) Of(source string) *LastMessage {
	last := l.sources[source]
	if last == nil && len(l.sources) < mostLatest {
		last = &LastMessage{all: l}
		l.sources[source] = last
	}
	return last
}

// Note takes the source's next message, and reports whether it is the same as the one before.
func (m *LastMessage) Note(message []byte) (same bool) {
	if m == nil {
		return false
	}
	sum := crc64.Checksum(message, latestTable)
	if same = m.known && m.sum == sum; !same {
		m.sum, m.known, m.all.changed = sum, true, true
	}
	return same
}

// Forget is for a message that was not stored after all.
func (m *LastMessage) Forget() {
	if m != nil {
		m.known, m.all.changed = false, true
	}
}

// Drop is Forget for a source whose last message nobody keeps, and frees its place for another.
func (l *Latest) Drop(source string) {
	l.sources[source].Forget()
	delete(l.sources, source)
}

func (l *Latest) sums() map[string]uint64 {
	sums := make(map[string]uint64, len(l.sources))
	for source, last := range l.sources {
		if last.known {
			sums[source] = last.sum
		}
	}
	return sums
}

// Save now and then writes the bookmark, for the messages whose samples the batch has written. It cuts no linger short.
func (l *Latest) Save(ctx context.Context) {
	if !l.changed || time.Since(l.saved) < saveEvery {
		return
	}
	switch due := l.batch.Due(); {
	case due.IsZero():
		l.changed = !l.save(ctx, l.sums())
	case l.waiting == nil: // a feed of several topics may never be without lingering samples
		l.waiting, l.waitingFor = l.sums(), l.batch.lastDue()
	case due.After(l.waitingFor):
		l.save(ctx, l.waiting)
	}
}

// Close writes the batch's samples, and then the bookmark.
func (l *Latest) Close(ctx context.Context) {
	l.batch.Flush(ctx, time.Time{})
	if l.changed {
		l.save(ctx, l.sums())
	}
}

func (l *Latest) save(ctx context.Context, sums map[string]uint64) (saved bool) {
	l.saved, l.waiting = time.Now(), nil
	err := l.batch.awaitWritten(ctx)
	if err == nil {
		err = l.batch.intake.Bookmarks.Save(l.bookmark, sums)
	}
	if err != nil {
		l.warn(err)
	}
	return err == nil
}

func (l *Latest) warn(cause error) {
	slog.Warn("a value that is sent again may be stored twice", "feed", l.batch.Origin.Feed, "error", cause)
}

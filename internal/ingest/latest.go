package ingest

import (
	"context"
	"hash/crc64"
	"log/slog"
	"maps"
	"time"
)

const mostLatest, saveEvery = 50_000, time.Second

var latestTable = crc64.MakeTable(crc64.ECMA)

// Latest knows the last message from each of a feed's sources, since brokers and IOCs send that again on a new subscription.
type Latest struct {
	batch    *Batch
	bookmark string
	sums     map[string]uint64
	changed  bool
	saved    time.Time

	// waiting is an earlier copy of sums. It can be saved once the batch has written all that is due by waitingFor.
	waiting    map[string]uint64
	waitingFor time.Time
}

// NewLatest recalls what the feed had stored when it last ran. Its messages go to the batch.
func (b *Batch) NewLatest() *Latest {
	l := &Latest{batch: b, bookmark: "latest." + b.Origin.Feed, sums: map[string]uint64{}}
	if err := b.intake.Bookmarks.Load(l.bookmark, &l.sums); err != nil {
		l.warn(err)
	}
	return l
}

// Note takes a source's message, and reports whether it is the same as the one before.
func (l *Latest) Note(source string, message []byte) (same bool) {
	sum := crc64.Checksum(message, latestTable)
	before, known := l.sums[source]
	same = known && before == sum
	if !same && (known || len(l.sums) < mostLatest) {
		l.sums[source], l.changed = sum, true
	}
	return same
}

// Forget is for a message that was not stored after all.
func (l *Latest) Forget(source string) {
	delete(l.sums, source)
	l.changed = true
}

// Save now and then writes the bookmark, for the messages whose samples the batch has written. It cuts no linger short.
func (l *Latest) Save(ctx context.Context) {
	if !l.changed || time.Since(l.saved) < saveEvery {
		return
	}
	switch due := l.batch.Due(); {
	case due.IsZero():
		l.changed = !l.save(ctx, l.sums)
	case l.waiting == nil: // a feed of several topics may never be without lingering samples
		l.waiting, l.waitingFor = maps.Clone(l.sums), l.batch.lastDue()
	case due.After(l.waitingFor):
		l.save(ctx, l.waiting)
	}
}

// Close writes the batch's samples, and then the bookmark.
func (l *Latest) Close(ctx context.Context) {
	l.batch.Flush(ctx, time.Time{})
	if l.changed {
		l.save(ctx, l.sums)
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

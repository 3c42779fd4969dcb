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
	batch   *Batch
	name    string
	sums    map[string]uint64
	changed bool
	saved   time.Time
}

// NewLatest recalls what the feed had stored when it last ran. Its messages go to the batch.
func (b *Batch) NewLatest() *Latest {
	l := &Latest{batch: b, name: "latest." + b.Origin.Feed, sums: map[string]uint64{}}
	if err := b.intake.Bookmarks.Load(l.name, &l.sums); err != nil {
		slog.Warn("a value that is sent again may be stored twice", "feed", b.Origin.Feed, "error", err)
	}
	return l
}

// Note takes a source's message, and reports whether it is the same as the one before.
func (l *Latest) Note(source string, message []byte) (same bool) {
	sum := crc64.Checksum(message, latestTable)
	before, known := l.sums[source]
	if same = known && before == sum; !same && (known || len(l.sums) < mostLatest) {
		l.sums[source], l.changed = sum, true
	}
	return same
}

// Forget is for a message that was not stored after all.
func (l *Latest) Forget(source string) {
	delete(l.sums, source)
	l.changed = true
}

// Save is SaveNow, but only now and then.
func (l *Latest) Save(ctx context.Context) {
	if time.Since(l.saved) >= saveEvery {
		l.SaveNow(ctx)
	}
}

// SaveNow keeps the notes, once their samples are durable.
func (l *Latest) SaveNow(ctx context.Context) {
	if !l.changed {
		return
	}
	err := l.batch.Sync(ctx)
	if err == nil {
		err = l.batch.intake.Bookmarks.Save(l.name, l.sums)
	}
	if l.changed, l.saved = err != nil, time.Now(); err != nil {
		slog.Warn("a value that is sent again may be stored twice", "feed", l.batch.Origin.Feed, "error", err)
	}
}

// Package ledger is a daemon's durable record of the samples that it acknowledged and that are not yet in the cold store.
//
// The spool forgets samples soon after Kafka has confirmed them. The ledger does not, and so it can tell
// what Kafka has lost, and which reads need Kafka at all. It holds no samples, only their numbers and extents.
package ledger

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/spool"
)

// Entry is a claim, with what is known of the fate of its samples.
type Entry struct {
	spool.Claim
	// Acknowledged is when the latest of the samples was acknowledged, in nanoseconds.
	Acknowledged int64 `json:"acknowledged"`
	// Tiered is set once the cold store has the samples or a gap for them. An entry of a state topic stays until StateSaved too.
	Tiered bool `json:"tiered,omitempty"`
	// StateSaved is set once a copy of the current state in the cold store accounts for the updates.
	StateSaved bool `json:"state_saved,omitempty"`
	// StateLost marks updates that Kafka lost, and that the current state therefore lacks.
	StateLost bool `json:"state_lost,omitempty"`
}

// Ledger is the books of all topics. It is safe for concurrent use.
type Ledger struct {
	folder jsonfile.Folder
	mu     sync.Mutex
	books  map[string]*Book
	// sorted has the same books, or is nil since one was added.
	sorted []*Book
}

// Open reads the books in a folder.
func Open(folder jsonfile.Folder) (*Ledger, error) {
	l := &Ledger{folder: folder, books: map[string]*Book{}}
	topics, err := folder.Names()
	for _, topic := range topics {
		err = errors.Join(err, folder.Load(topic, &l.Book(topic).contents))
	}
	return l, err
}

// Book returns a topic's book. Its file appears once the book has changed and been saved.
func (l *Ledger) Book(topic string) *Book {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.books[topic] == nil {
		l.books[topic], l.sorted = &Book{Topic: topic, folder: l.folder}, nil
	}
	return l.books[topic]
}

// Books returns every book, by topic. The caller must not change the slice.
func (l *Ledger) Books() []*Book {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sorted == nil {
		l.sorted = slices.SortedFunc(maps.Values(l.books), func(a, b *Book) int { return strings.Compare(a.Topic, b.Topic) })
	}
	return l.sorted
}

// Alarmed reports whether any book has an alarm that waits for an audit.
func (l *Ledger) Alarmed() bool {
	return slices.ContainsFunc(l.Books(), func(book *Book) bool {
		_, open := book.Alarms()
		return open
	})
}

// Acknowledge implements spool.Ledger.
func (l *Ledger) Acknowledge(topic string, claims []spool.Claim, upTo spool.Position) {
	if len(claims) == 0 {
		return
	}
	l.Book(topic).change(func(c *contents) {
		c.Position = upTo
		for _, claim := range claims {
			c.add(Entry{Claim: claim, Acknowledged: time.Now().UnixNano()})
		}
	})
}

// Save implements spool.Ledger.
func (l *Ledger) Save(topic string) error { return l.Book(topic).Save() }

// SaveAll makes every book durable.
func (l *Ledger) SaveAll() (err error) {
	for _, book := range l.Books() {
		err = errors.Join(err, book.Save())
	}
	return err
}

// Recover claims the entries that a log gained since its book was saved. Describe adds an entry's samples
// to an extent, and reports whether it is of a kind that is claimed. Nothing may write to the log yet.
func (l *Ledger) Recover(log *spool.Log, describe func(*spool.Entry, *block.Extent) bool) error {
	book, end := l.Book(log.Topic()), log.Synced()
	if book.contents.Position > end {
		book.forgetPositionsAfter(end)
	}
	for reader := log.NewReader(max(book.contents.Position, log.Oldest())); reader.Position() < end; {
		entries, err := reader.Next()
		if err != nil {
			return err
		}
		var claims []spool.Claim
		for i := range entries {
			entry := &entries[i]
			claim := spool.Claim{Source: entry.Source.String(), Partition: entry.Partition, Numbers: entry.Numbers, From: entry.Start(), To: entry.End}
			if entry.Numbers.Len() > 0 && describe(entry, &claim.Extent) {
				claims = append(claims, claim)
			}
		}
		l.Acknowledge(log.Topic(), claims, reader.Position())
	}
	return nil
}

// Package corrections keeps each machine's corrections in a journal of the cold store.
package corrections

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/correction"
)

// Books has the corrections of an archive's machines. It is safe for concurrent use.
type Books struct {
	Archive *archive.Archive
	Memory  *memory.Budget

	books sync.Map // by machine
}

// Of returns a machine's book, which is empty until it has been refreshed.
func (b *Books) Of(machine string) *Book {
	found, known := b.books.Load(machine)
	if !known {
		book := &Book{hold: b.Memory.Lasting(memory.Index), writing: make(chan struct{}, 1)}
		book.journal = b.Archive.Journal(machine+archive.CorrectionsSuffix, (*reader)(book))
		found, _ = b.books.LoadOrStore(machine, book)
	}
	return found.(*Book)
}

// Retired returns the numbers of the files that were deleted on purpose under a topic's name, by folder, as far as is known.
func (b *Books) Retired(topic string) sequence.Set {
	machine, _, _ := strings.Cut(topic, ".")
	if book, known := b.books.Load(machine); known {
		return book.(*Book).Log.Retired()
	}
	return nil
}

// Counts returns how many corrections are known of each machine that has any.
func (b *Books) Counts() map[string]int {
	counts := map[string]int{}
	for machine, book := range b.books.Range {
		if count := len(book.(*Book).Log.All()); count > 0 {
			counts[machine.(string)] = count
		}
	}
	return counts
}

// Book is the corrections of one machine.
type Book struct {
	Log     correction.Log
	journal *archive.Journal
	hold    *memory.Hold
	writing chan struct{}
}

// Refresh learns the corrections that other daemons have made. It fails if there may be some that the log lacks.
func (b *Book) Refresh(ctx context.Context) error { return b.journal.Refresh(ctx) }

// Record adds the correction that prepare returns, unless that is nil. If another daemon adds one meanwhile, prepare is
// called again, so what it has checked still holds.
func (b *Book) Record(ctx context.Context, prepare func() (*correction.Correction, error)) (*correction.Correction, error) {
	select {
	case b.writing <- struct{}{}:
		defer func() { <-b.writing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	for {
		if err := b.Refresh(ctx); err != nil {
			return nil, err
		}
		count := len(b.Log.All())
		c, err := prepare()
		if c == nil || err != nil {
			return nil, err
		}
		number, err := b.journal.Append(ctx, int64(count), c.By, c.Why, c)
		if errors.Is(err, archive.ErrConflict) {
			continue
		} else if err != nil {
			return nil, err
		}
		return b.Log.All()[number-1], nil
	}
}

// reader fills a book from its journal.
type reader Book

func (r *reader) Take(entry *archive.Entry) error {
	const overhead, perByte = 500, 4 // for the correction, and for its steps in two plans
	c := &correction.Correction{ID: correction.ID(entry.Number), At: entry.At, By: entry.By, Why: entry.Why}
	if err := json.Unmarshal(entry.Body, c); err != nil {
		return err
	}
	r.hold.Resize(r.hold.Size() + int64(overhead+len(entry.Why)+perByte*len(entry.Body)))
	return r.Log.Add(c)
}

func (r *reader) Reset() {
	r.Log.Reset()
	r.hold.Release()
}

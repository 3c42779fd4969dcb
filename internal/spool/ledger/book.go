package ledger

import (
	"maps"
	"slices"
	"sync"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/spool"
)

// Book is the ledger of one topic. It is safe for concurrent use.
type Book struct {
	Topic  string
	folder jsonfile.Folder

	saving   sync.Mutex // held, before mu, while the file is written
	mu       sync.Mutex
	contents contents
	unsaved  bool
}

// contents is what a book's file holds.
type contents struct {
	// Position is how far the topic's log has been claimed.
	Position spool.Position `json:"position"`
	// Began is where the log ended when the ledger was begun. It is 0 unless a release without a ledger wrote to the log.
	Began spool.Position `json:"began,omitempty"`
	// Entries is by partition. The entries of each source are in the order of their numbers.
	Entries map[int32][]Entry `json:"entries,omitempty"`
	// Alarms counts the signs that samples were lost, and Audited is how many of them an audit has followed up.
	Alarms  int `json:"alarms,omitempty"`
	Audited int `json:"audited,omitempty"`

	Kafka map[int32]Offsets `json:"kafka,omitempty"`
}

func (b *Book) change(apply func(*contents)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	apply(&b.contents)
	b.unsaved = true
}

// Entries returns a copy of the entries, by partition.
func (b *Book) Entries() (entries []Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, partition := range slices.Sorted(maps.Keys(b.contents.Entries)) {
		entries = append(entries, b.contents.Entries[partition]...)
	}
	return entries
}

// Began returns the position before which the log was written without a ledger.
func (b *Book) Began() spool.Position {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.contents.Began
}

// Begin notes that a log has been written without a ledger so far.
func (b *Book) Begin(end spool.Position) {
	b.change(func(c *contents) { c.Position, c.Began = end, end })
}

// Empty reports whether the book has no entry.
func (b *Book) Empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.contents.Entries) == 0
}

// Update calls a function that may set the flags of each entry, and removes the entries that it does not keep.
func (b *Book) Update(update func(*Entry) (keep bool)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for partition, entries := range b.contents.Entries {
		kept := entries[:0]
		for _, entry := range entries {
			before := entry.marks()
			if update(&entry) {
				kept = append(kept, entry)
			}
			b.unsaved = b.unsaved || entry.marks() != before
		}
		b.unsaved = b.unsaved || len(kept) < len(entries)
		if b.contents.Entries[partition] = kept; len(kept) == 0 {
			delete(b.contents.Entries, partition)
		}
	}
}

// Adopt takes over claims that were made elsewhere, and asks for an audit of them.
func (b *Book) Adopt(entries []Entry) {
	if len(entries) == 0 {
		return
	}
	b.change(func(c *contents) {
		for _, entry := range entries {
			known := slices.ContainsFunc(c.Entries[entry.Partition], func(own Entry) bool {
				return own.Source == entry.Source && own.Numbers.From <= entry.Numbers.From && entry.Numbers.To <= own.Numbers.To && !own.Tiered
			})
			if entry.From, entry.To = 0, 0; !known {
				c.add(entry)
			}
		}
		c.Alarms++
	})
}

// forgetPositionsAfter clears the log positions beyond end, and raises an alarm. A log gets shorter when it is deleted or
// restored from a copy.
func (b *Book) forgetPositionsAfter(end spool.Position) {
	b.Update(func(entry *Entry) bool {
		if entry.To > end {
			entry.From, entry.To = 0, 0
		}
		return true
	})
	b.change(func(c *contents) { c.Position, c.Began, c.Alarms = end, min(c.Began, end), c.Alarms+1 })
}

// Alarm notes a sign that acknowledged samples may be gone, so that an audit looks for them.
func (b *Book) Alarm() { b.change(func(c *contents) { c.Alarms++ }) }

// Alarms returns the count of alarms so far, and whether some of them still wait for an audit.
func (b *Book) Alarms() (count int, open bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.contents.Alarms, b.contents.Audited < b.contents.Alarms
}

// Audited closes the alarms that an audit knew of when it began.
func (b *Book) Audited(alarms int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if alarms > b.contents.Audited {
		b.contents.Audited, b.unsaved = alarms, true
	}
}

// Save makes the book durable, if it has changed.
func (b *Book) Save() error {
	b.saving.Lock()
	defer b.saving.Unlock()
	b.mu.Lock()
	if !b.unsaved {
		b.mu.Unlock()
		return nil
	}
	saved := b.contents
	saved.Entries, saved.Kafka = map[int32][]Entry{}, maps.Clone(saved.Kafka)
	for partition, entries := range b.contents.Entries {
		saved.Entries[partition] = slices.Clone(entries)
	}
	b.unsaved = false
	b.mu.Unlock()

	err := b.folder.Save(b.Topic, saved)
	if err != nil {
		b.change(func(*contents) {})
	}
	return err
}

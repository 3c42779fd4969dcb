// Package notes keeps the few facts, other than samples, that every daemon of an archive must know:
// which losses were accepted, which feeds were expected when, which topics were renamed, and which dead letters were replayed.
//
// A note never changes. Each daemon keeps all of them in its data directory, and exchanges them with the cold store.
package notes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
)

const (
	version     = 1
	storeFolder = ".notes"
)

// Kind says what a note's body is. The names are stored.
type Kind string

// The kinds.
const (
	AcceptedLoss Kind = "accepted"
	Expected     Kind = "expected"
	Gone         Kind = "gone"
	Renamed      Kind = "renamed"
	Replayed     Kind = "replayed"
)

// Note is one fact.
type Note struct {
	Version int  `json:"version"`
	Kind    Kind `json:"kind"`
	// At is the time from which the note holds, in nanoseconds, and By is the principal or the daemon that made it.
	At   int64           `json:"at"`
	By   string          `json:"by"`
	Why  string          `json:"why,omitempty"`
	Body json.RawMessage `json:"body"`
}

// New returns a note. The body holds only text and numbers.
func New(kind Kind, at int64, by, why string, body any) Note {
	encoded, _ := json.Marshal(body)
	return Note{version, kind, at, by, why, encoded}
}

func (n *Note) encode() []byte {
	encoded, _ := json.Marshal(n) // its body is JSON already
	return encoded
}

// name returns the note's file name. Equal notes get the same name, which sorts by time within a kind and includes a
// checksum.
func (n *Note) name() string {
	sum := sha256.Sum256(n.encode())
	return fmt.Sprintf("%s-%020d-%x", n.Kind, max(n.At, 0), sum[:8])
}

// Book is a daemon's notes. It is safe for concurrent use.
type Book struct {
	folder jsonfile.Folder
	// archive is nil for a daemon that only ingests.
	archive *archive.Archive
	mu      sync.Mutex
	notes   map[string]Note
}

// Open reads the notes in a folder. A book with no folder keeps its notes in memory.
func Open(folder jsonfile.Folder, shared *archive.Archive) (*Book, error) {
	b := &Book{folder: folder, archive: shared, notes: map[string]Note{}}
	if folder == "" {
		return b, nil
	}
	names, err := folder.Names()
	for _, name := range names {
		var note Note
		err = errors.Join(err, folder.Load(name, &note))
		b.notes[name] = note
	}
	return b, err
}

// Add durably keeps a note on this daemon, unless it is known. The next Exchange shares it.
func (b *Book) Add(note Note) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	name := note.name()
	if _, known := b.notes[name]; known {
		return nil
	}
	if b.folder != "" {
		if err := b.folder.Save(name, note); err != nil {
			return err
		}
	}
	b.notes[name] = note
	return nil
}

// Of returns the notes of one kind, earliest first.
func (b *Book) Of(kind Kind) (found []Note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(b.notes)) {
		if note := b.notes[name]; note.Kind == kind {
			found = append(found, note)
		}
	}
	return found
}

// Exchange learns the notes that the cold store has, and gives it those that it lacks.
func (b *Book) Exchange(ctx context.Context) error {
	if b.archive == nil {
		return nil
	}
	if err := b.archive.Check(ctx); err != nil {
		return err
	}
	entries, err := b.archive.Store.List(ctx, storeFolder, "")
	if err != nil {
		return err
	}
	b.mu.Lock()
	unshared := maps.Clone(b.notes)
	b.mu.Unlock()
	for _, entry := range entries {
		name, isNote := strings.CutSuffix(entry.Name, ".json")
		if _, known := unshared[name]; isNote && !known {
			err = errors.Join(err, b.fetch(ctx, name, entry.Size))
		}
		delete(unshared, name)
	}
	for name, note := range unshared {
		// Every daemon makes notes of its feeds and topic names. Those notes must not start a new archive, or make a daemon
		// that only reads need write access.
		if (note.Kind == Expected || note.Kind == Renamed) && (!b.archive.Writes || !b.archive.Begun()) {
			continue
		}
		if failure := b.archive.Put(ctx, storeName(name), note.encode()); !errors.Is(failure, coldstore.ErrExists) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func storeName(name string) string { return path.Join(storeFolder, name+".json") }

func (b *Book) fetch(ctx context.Context, name string, size int64) error {
	content, err := coldstore.Get(ctx, b.archive.Store, storeName(name), size)
	if err != nil {
		return err
	}
	var note Note
	switch err := json.Unmarshal(content, &note); {
	case note.Version > version:
		return formatversion.Newer(storeName(name), note.Version, version)
	case err != nil || note.name() != name:
		return fmt.Errorf("%s in the cold store is damaged: restore it from a copy, or remove it", storeName(name))
	}
	return b.Add(note)
}

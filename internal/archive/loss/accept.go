package loss

import (
	"encoding/json"
	"time"

	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// Acceptance returns the note by which someone accepts losses for good.
func Acceptance(losses []Loss, by, why string) notes.Note {
	accepted := sequence.Set{}
	for _, l := range losses {
		accepted.Add(l.Counter, l.Numbers)
	}
	return notes.New(notes.AcceptedLoss, time.Now().UnixNano(), by, why, accepted)
}

// Accepted is every acceptance of a book.
type Accepted struct {
	notes   []notes.Note
	numbers []sequence.Set // of each note
	all     sequence.Set
}

// AcceptedIn reads the acceptances of a book.
func AcceptedIn(book *notes.Book) *Accepted {
	a := &Accepted{notes: book.Of(notes.AcceptedLoss), all: sequence.Set{}}
	for _, note := range a.notes {
		var numbers sequence.Set
		_ = json.Unmarshal(note.Body, &numbers) // a note that says something else accepts nothing
		a.numbers = append(a.numbers, numbers)
		a.all.Include(numbers)
	}
	return a
}

// Note returns the latest note that accepts some of a loss, or nil unless all of it is accepted.
func (a *Accepted) Note(l *Loss) *notes.Note {
	if !a.all.Contains(l.Counter, l.Numbers) {
		return nil
	}
	for i := len(a.notes) - 1; i >= 0; i-- {
		if missing := a.numbers[i].Missing(l.Counter, l.Numbers); len(missing) != 1 || missing[0] != l.Numbers {
			return &a.notes[i]
		}
	}
	return nil
}

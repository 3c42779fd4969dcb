package deadletter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
)

const shownLetters, shownBytes, givenBytes = 20, 200, 64 << 10

// Listing sums up the dead letters of one topic.
type Listing struct {
	Queue   string    `json:"queue"`
	Reasons []Tally   `json:"reasons"`
	Latest  []Excerpt `json:"latest"`
	// WithBytes has Add keep each excerpt's Bytes.
	WithBytes bool `json:"-"`
}

// Tally counts the letters of one reason.
type Tally struct {
	Reason   Reason `json:"reason"`
	Count    int    `json:"count"`
	Replayed int    `json:"replayed"`
	// Detail is that of the latest.
	Detail string `json:"detail"`
}

// Excerpt is the start of one letter.
type Excerpt struct {
	Time   string `json:"time"`
	Feed   string `json:"feed"`
	Sender string `json:"sender,omitempty"`
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
	Input  string `json:"input"`
	// Size is that of the letter's input, or of its first part. Bytes has more of it than Input has, and unchanged.
	Size  int    `json:"size"`
	Bytes []byte `json:"bytes,omitempty"`
}

// NewListing returns the listing of a queue with no letters.
func NewListing(queue string) *Listing {
	return &Listing{Queue: queue, Reasons: []Tally{}, Latest: []Excerpt{}}
}

// Add takes the next letter, in the order of their arrival.
func (l *Listing) Add(letter *Letter, replayed bool) {
	if letter.Part > 1 {
		return
	}
	at, known := slices.BinarySearchFunc(l.Reasons, letter.Reason, func(t Tally, reason Reason) int { return cmp.Compare(t.Reason, reason) })
	if !known {
		l.Reasons = slices.Insert(l.Reasons, at, Tally{Reason: letter.Reason})
	}
	tally := &l.Reasons[at]
	tally.Count += letter.Inputs()
	tally.Detail = letter.Detail
	if replayed {
		tally.Replayed += letter.Inputs()
	}
	input := strings.ToValidUTF8(string(letter.Value[:min(len(letter.Value), shownBytes)]), "\uFFFD")
	excerpt := Excerpt{block.FormatTime(letter.Arrival), letter.Feed, letter.Sender, letter.Reason, letter.Detail, input, len(letter.Value), nil}
	if l.WithBytes {
		excerpt.Bytes = slices.Clone(letter.Value[:min(len(letter.Value), givenBytes)])
	}
	l.Latest = append(l.Latest[max(len(l.Latest)+1-shownLetters, 0):], excerpt)
}

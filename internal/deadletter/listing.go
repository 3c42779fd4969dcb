package deadletter

import (
	"maps"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const shownLetters, shownBytes = 20, 200

// Queue visits each letter of one topic once, in the order of their arrival.
type Queue func(visit func(*Letter, record.Stamp) error) error

// Listing sums up the dead letters of one topic.
type Listing struct {
	Queue   string    `json:"queue"`
	Reasons []Tally   `json:"reasons"`
	Latest  []Excerpt `json:"latest"`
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
}

// List sums up the letters of the queue of that name, of which some have been replayed.
func List(name string, queue Queue, replayed sequence.Set) (*Listing, error) {
	listing := &Listing{Queue: name, Reasons: []Tally{}, Latest: []Excerpt{}}
	tallies := map[Reason]Tally{}
	err := queue(func(letter *Letter, stamp record.Stamp) error {
		if letter.Part > 1 {
			return nil
		}
		tally := tallies[letter.Reason]
		tally.Reason, tally.Count, tally.Detail = letter.Reason, tally.Count+1, letter.Detail
		if letter.Replayable() && replayed.Contains(stamp.Source, stamp.Numbers) {
			tally.Replayed++
		}
		tallies[letter.Reason] = tally
		input := strings.ToValidUTF8(string(letter.Value[:min(len(letter.Value), shownBytes)]), "\uFFFD")
		listing.Latest = append(listing.Latest[max(len(listing.Latest)+1-shownLetters, 0):],
			Excerpt{block.FormatTime(letter.Arrival), letter.Feed, letter.Sender, letter.Reason, letter.Detail, input})
		return nil
	})
	for _, reason := range slices.Sorted(maps.Keys(tallies)) {
		listing.Reasons = append(listing.Reasons, tallies[reason])
	}
	return listing, err
}

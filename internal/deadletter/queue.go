package deadletter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// A replay saves its progress after each step of this size.
	stepLetters = 1000
	stepBytes   = 4 << 20

	shownLetters = 20
	shownBytes   = 200
)

// Queues lists and replays the dead letters in Kafka.
type Queues struct {
	Cluster   *kafka.Cluster
	Bookmarks jsonfile.Folder

	replaying sync.Mutex
}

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
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
	Input  string `json:"input"`
}

// Replay is what one replay did.
type Replay struct {
	// Replayed counts the letters sent, of which Refused became dead letters again.
	Replayed int `json:"replayed"`
	Refused  int `json:"refused"`
	// Skipped counts those that are not Replayable.
	Skipped int `json:"skipped"`
}

// scan visits each letter of a topic once, although Kafka may have it twice.
func (q *Queues) scan(ctx context.Context, topic string, visit func(*Letter, record.Stamp) error) error {
	partitions, err := q.Cluster.Partitions(ctx, topology.DeadLetterName(topic))
	if err != nil {
		return err
	}
	for i := range partitions {
		seen := sequence.Set{}
		_, err := q.Cluster.Scan(ctx, &partitions[i], partitions[i].Start, func(r *kgo.Record) error {
			stamp, err := record.ReadStamp(r)
			if errors.Is(err, formatversion.ErrNewer) {
				return err
			} else if err != nil {
				return visit(OfRecord(r, Foreign, err), stamp)
			}
			if seen.Contains(stamp.Source, stamp.Numbers) {
				return nil
			}
			seen.Add(stamp.Source, stamp.Numbers)
			return visit(fromRecord(topic, r), stamp)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func replayedBookmark(topic string) string { return "replayed." + cmp.Or(topic, "unrouted") }

// List sums up the letters of a topic, or the unrouted ones for "".
func (q *Queues) List(ctx context.Context, topic string) (*Listing, error) {
	replayed := sequence.Set{}
	if err := q.Bookmarks.Load(replayedBookmark(topic), &replayed); err != nil {
		return nil, err
	}
	listing := &Listing{Queue: topology.DeadLetterName(topic), Reasons: []Tally{}, Latest: []Excerpt{}}
	tallies := map[Reason]Tally{}
	err := q.scan(ctx, topic, func(letter *Letter, stamp record.Stamp) error {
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
			Excerpt{block.FormatTime(letter.Arrival), letter.Feed, letter.Reason, letter.Detail, input})
		return nil
	})
	for _, reason := range slices.Sorted(maps.Keys(tallies)) {
		listing.Reasons = append(listing.Reasons, tallies[reason])
	}
	return listing, err
}

// Replay hands each letter that no earlier replay took to send, which stores them
// durably and returns how many it refused again.
func (q *Queues) Replay(ctx context.Context, topic string, send func(context.Context, []*Letter) (int, error)) (Replay, error) {
	q.replaying.Lock()
	defer q.replaying.Unlock()
	var result Replay
	replayed := sequence.Set{}
	if err := q.Bookmarks.Load(replayedBookmark(topic), &replayed); err != nil {
		return result, err
	}
	var step []*Letter
	size := 0
	finishStep := func() error {
		// A caller that hangs up must not part the sending from its bookmark.
		refused, err := send(context.WithoutCancel(ctx), step)
		if err != nil {
			return err
		}
		result.Replayed, result.Refused = result.Replayed+len(step), result.Refused+refused
		step, size = nil, 0
		return q.Bookmarks.Save(replayedBookmark(topic), replayed)
	}
	err := q.scan(ctx, topic, func(letter *Letter, stamp record.Stamp) error {
		if replayed.Contains(stamp.Source, stamp.Numbers) {
			return nil
		}
		replayed.Add(stamp.Source, stamp.Numbers)
		if !letter.Replayable() {
			result.Skipped++
			return nil
		}
		letter.Value = slices.Clone(letter.Value)
		if step, size = append(step, letter), size+len(letter.Value); len(step) < stepLetters && size < stepBytes {
			return nil
		}
		return finishStep()
	})
	if err == nil {
		err = finishStep()
	}
	return result, err
}

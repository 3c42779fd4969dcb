// Package replay lists a topic's dead letters, wherever they are stored, and sends them through today's config again.
//
// A replay stores each letter once, however it is broken off, and only where the letter's sender may write now.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/eventfeed"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// Queues reads and replays dead letters. It is safe for concurrent use.
type Queues struct {
	Intake  *ingest.Intake
	Events  *eventfeed.Feed
	Journal *Journal
	Cluster *kafka.Cluster
	Ledger  *ledger.Ledger
	Notes   *notes.Book
	Archive *archive.Archive
	// ReadsArchive is false for a daemon that only ingests, whose cold store may be an empty stand-in.
	ReadsArchive bool
	// Principals returns the table in force, which is nil for a daemon that is open to anyone.
	Principals func() *access.Table
	// Settle gives a topic's latest entries a moment to be published.
	Settle func(ctx context.Context, topic string) (settled bool)
	// Redeliver makes one more attempt at an event that a subscription gave up on.
	Redeliver func(ctx context.Context, subscription string, e *cloudevent.Event) error

	replaying sync.Mutex
}

// Request names the letters of one topic.
type Request struct {
	// Topic is nil for the unrouted letters.
	Topic *topology.Topic
	// AllowPartial takes the letters that can be found, and returns what is lacking beside them.
	AllowPartial bool
	// Sender, in a replay, is the principal whose rights hold for the HTTP letters that name none.
	Sender string
	// Bytes has a listing give the very bytes of its latest letters.
	Bytes bool
}

// Result is what one replay did.
type Result struct {
	// Replayed counts the letters that were read again, of which Refused became dead letters again.
	Replayed int `json:"replayed"`
	Refused  int `json:"refused"`
	// Skipped counts the letters that cannot be replayed.
	Skipped int `json:"skipped"`
	// Held counts the letters that were left for a later replay, and HeldBecause says why the first of them was.
	Held        int    `json:"held,omitempty"`
	HeldBecause string `json:"held_because,omitempty"`
}

func (q *Queues) lettersOf(request *Request) *topology.Topic {
	name := topology.Unrouted
	if request.Topic != nil {
		name = topology.DeadLetterName(request.Topic.Name)
	}
	return cmp.Or(q.Intake.Rules().Topology.Lookup(name), topology.Undeclared(name)) // a reload may just have removed it
}

func (r *reading) check(name string, request *Request) error {
	if len(r.lacks) > 0 && !request.AllowPartial {
		return &loss.IncompleteError{Topic: name, Lacks: r.lacks}
	}
	return nil
}

// List sums up the letters of a topic.
func (q *Queues) List(ctx context.Context, request *Request) (*deadletter.Listing, []loss.Lack, error) {
	letters := q.lettersOf(request)
	r := q.open(ctx, letters)
	if err := r.check(letters.Name, request); err != nil {
		return nil, nil, err
	}
	listing, known := deadletter.NewListing(letters.Name), q.Journal.marks(q.Notes)
	listing.WithBytes = request.Bytes
	err := r.scan(ctx, func(queue string, letter *deadletter.Letter, stamp record.Stamp) error {
		listing.Add(letter, letter.Replayable() && known.of(queue).forReplayOf(letter).Contains(stamp.Source, stamp.Numbers))
		return nil
	})
	return listing, r.lacks, cmp.Or(err, r.check(letters.Name, request))
}

// forReplayOf returns the set that has the letter once it was replayed.
func (m marks) forReplayOf(letter *deadletter.Letter) sequence.Set {
	if letter.Reason == deadletter.Stale {
		return m.Stale
	}
	return m.Taken
}

// Replay reads again each letter of a topic that no earlier replay has. What it did before an error stays done.
func (q *Queues) Replay(ctx context.Context, request *Request) (Result, []loss.Lack, error) {
	q.replaying.Lock()
	defer q.replaying.Unlock()
	if err := q.Journal.resume(); err != nil {
		return Result{}, nil, fmt.Errorf("an earlier replay is not finished: %w", err)
	}
	letters := q.lettersOf(request)
	r := q.open(ctx, letters)
	if err := r.check(letters.Name, request); err != nil {
		return Result{}, nil, err
	}
	run := &run{Queues: q, request: request, known: q.Journal.marks(q.Notes)}
	run.step = run.newStep()
	err := r.scan(ctx, func(queue string, letter *deadletter.Letter, stamp record.Stamp) error {
		return run.take(ctx, queue, letter, stamp)
	})
	if err == nil {
		err = run.commit()
	}
	err = cmp.Or(err, r.check(letters.Name, request), q.Journal.Note(q.Notes))
	if q.ReadsArchive && run.result.Replayed > 0 {
		_ = q.Notes.Exchange(ctx) // if the store is away, the daemon's regular exchange hands the note over
	}
	if err != nil && run.result.Replayed > 0 {
		err = fmt.Errorf("%w. So far %d letters were replayed, and the next replay leaves those out", err, run.result.Replayed)
	}
	return run.result, r.lacks, err
}

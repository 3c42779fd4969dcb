package ingest

import (
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// replayFeed is the name that replayed samples have in the metrics.
const replayFeed = "replay"

// NewReplay returns a batch for dead letters. It writes nothing itself: the replay takes its entries with TakeAll.
func (in *Intake) NewReplay(rules *Rules) *Batch {
	b := in.NewBatch(record.Origin{})
	b.rules, b.replay, b.letters.Hold = rules, true, true
	return b
}

// BeginLetter prepares a replay's batch for the input of one letter, whose sender has the rights that permit checks.
func (b *Batch) BeginLetter(letter *deadletter.Letter, permit func(*topology.Topic) error) {
	b.Origin, b.Stored, b.Permit, b.forbidden = letter.Origin, letter.Stored, permit, nil
	b.ofText = isText(&letter.Origin)
	clear(b.spellings) // a series that is recalled by its spelling is not checked against the rights again
}

// AddRecord adds an entry that is no sample to a replay's batch.
func (b *Batch) AddRecord(topic *topology.Topic, draft *spool.Draft) {
	b.addEntry(b.pendingOf(topic), draft)
}

// LetterSize is about the bytes of the dead letters that wait in the batch.
func (b *Batch) LetterSize() int { return b.letters.Size() }

// TakeAll returns a replay's entries for the topics' logs, and its new dead letters for theirs. Each log comes once.
// The caller must call written once it has written them.
func (b *Batch) TakeAll() (samples, letters []*spool.Batch, written func()) {
	samples = b.take(time.Time{})
	count := countSamples(samples)
	return samples, b.letters.Take(), func() {
		b.shareUpdates()
		b.intake.Metrics.FeedSamples.WithLabelValues(replayFeed).Add(float64(count))
	}
}

package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/eventfeed"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// A step ends after this many letters, or once its letters or its entries have this many bytes.
const stepLetters, stepBytes = 1000, 4 << 20

// run is one replay.
type run struct {
	*Queues
	request *Request
	// known has the marks from before this replay.
	known  queueMarks
	step   *step
	result Result
}

// step is the letters that are written together.
type step struct {
	batch  *ingest.Batch
	events *eventfeed.Replay
	// The rules and the principals hold for the whole step, whatever a reload does meanwhile.
	rules      *ingest.Rules
	principals *access.Table
	// letters has those that were read into the batch, and size is their bytes.
	letters []*deadletter.Letter
	size    int
	skipped int
	marks   queueMarks
}

func (r *run) newStep() *step {
	rules := r.Intake.Rules()
	return &step{batch: r.Intake.NewReplay(rules), events: r.Events.NewReplay(), rules: rules, principals: r.Principals(), marks: queueMarks{}}
}

func (r *run) take(ctx context.Context, queue string, letter *deadletter.Letter, stamp record.Stamp) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// Without a history, a stale update could only be stale again, or bring back a key that was deleted since.
	hasHistory := r.request.Topic != nil && r.request.Topic.Tiered()
	if !letter.Replayable() || letter.Reason == deadletter.Stale && !hasHistory {
		if !r.known.of(queue).Taken.Contains(stamp.Source, stamp.Numbers) {
			r.step.marks.of(queue).Taken.Add(stamp.Source, stamp.Numbers)
			r.step.skipped += max(letter.Inputs(), 1)
		}
		return nil
	}
	if r.known.of(queue).forReplayOf(letter).Contains(stamp.Source, stamp.Numbers) {
		return nil
	}
	letter.Value = slices.Clone(letter.Value)
	if held := r.add(ctx, letter); held != nil {
		r.result.Held += letter.Inputs()
		r.result.HeldBecause = cmp.Or(r.result.HeldBecause, held.Error())
		return nil
	}
	s := r.step
	s.marks.of(queue).forReplayOf(letter).Add(stamp.Source, stamp.Numbers)
	// An event that was delivered cannot be taken back, so its letter is marked at once.
	delivered := letter.Format == record.DeliveryFormat
	if delivered || len(s.letters) >= stepLetters || max(s.size, s.output()) >= stepBytes {
		return r.commit()
	}
	return nil
}

func (s *step) output() int { return s.batch.Size() + s.batch.LetterSize() }

// add reads a letter into the step, or returns why it is held, and leaves nothing of it there.
func (r *run) add(ctx context.Context, letter *deadletter.Letter) (held error) {
	s := r.step
	before := s.output()
	held = r.read(ctx, letter)
	if held == nil {
		s.letters, s.size = append(s.letters, letter), s.size+len(letter.Value)
		return nil
	}
	if s.output() != before { // a batch cannot take back a part of its samples, so it is made again
		s.batch, s.events = r.Intake.NewReplay(s.rules), r.Events.NewReplay()
		for _, earlier := range s.letters {
			_ = r.read(ctx, earlier) // it was not held a moment ago
		}
	}
	if errors.Is(held, ingest.ErrTooMuch) {
		return errors.New("the samples of one letter take more than 64 MiB: send its input again, in parts")
	}
	return held
}

// read reads a letter as of its first arrival, which is the time and the shot of a sample that gave none.
func (r *run) read(ctx context.Context, letter *deadletter.Letter) error {
	batch := r.step.batch
	batch.BeginLetter(letter, func(topic *topology.Topic) error { return r.permit(letter, topic) })
	read := jsonfeed.ReadBody
	switch letter.Format {
	case record.LineProtocolFormat:
		read = linefeed.ReadBody
	case record.CloudEventFormat:
		read = r.step.events.ReadBody
	case record.DeliveryFormat:
		read = r.redeliver
	}
	err := read(ctx, batch, letter.Value, time.Unix(0, letter.Arrival))
	return cmp.Or(batch.Forbidden(), err)
}

// redeliver sends a subscription's dead letter to that subscription alone.
func (r *run) redeliver(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
	batch.Arrive(arrival)
	e, err := cloudevent.Parse(body)
	if err == nil {
		err = r.Redeliver(ctx, batch.Origin.Target, e)
	}
	if err != nil {
		refusal := deadletter.Refuse(deadletter.Undeliverable, "subscription %s, in a replay: %v", batch.Origin.Target, err)
		batch.Refuse(r.request.Topic, cloudevent.Key(e), body, refusal)
	}
	return nil
}

// commit writes the step, and begins the next.
func (r *run) commit() error {
	s := r.step
	if len(s.marks) == 0 {
		return nil
	}
	samples, letters, written := s.batch.TakeAll()
	if err := r.Journal.commit(s.marks, samples, letters); err != nil {
		return err
	}
	written()
	s.events.Written()
	for _, letter := range s.letters {
		r.result.Replayed += letter.Inputs()
	}
	r.result.Refused += s.batch.Refused
	r.result.Skipped += s.skipped
	r.step = r.newStep()
	return nil
}

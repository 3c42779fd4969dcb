package ingest

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// A batch forgets its series this often, or once they take this much, so that those gone quiet cost nothing.
	memorySpan     = time.Minute
	mostRemembered = 32 << 20

	retryEvery   = 20 * time.Millisecond
	mostRefusals = 20
	// After this many refusals within a memorySpan, short inputs that are refused for one reason share a letter.
	mostOwnLetters = 100
)

// Batch is what one connection or request has taken in and not yet written. It is for one goroutine.
type Batch struct {
	// Origin goes with every dead letter.
	Origin record.Origin
	// Item is the number of the line or row being read, for Refusals; 0 stands for the whole body.
	Item int
	// Stored names the fields to leave out of the samples, when a dead letter is replayed.
	Stored []string
	// Permit, if set, says why the sender may not write to a topic. Once it has, the batch writes nothing more.
	Permit func(*topology.Topic) error
	// Receipt, if set, makes the batch of one topic be written all at once, behind the receipt that it returns.
	Receipt func() []byte
	// AllOrNothing keeps a request from being written in parts, so that it can still be discarded at its end.
	AllOrNothing bool
	// Turn, if set, is a request's memory, of which its body has BodyRoom. Written is called once the batch needs neither any more.
	Turn     *memory.Hold
	BodyRoom int64
	Written  func()
	// Refused counts the refused inputs, and Refusals has the first few.
	Refused  int
	Refusals []Refusal

	forbidden error
	durable   bool
	// lossCause is why samples were lost since the last Sync.
	lossCause error
	intake    *Intake
	rules     *Rules
	letters   *deadletter.Bag
	topics    []*pending
	written   map[*spool.Log]spool.Position
	sample    Sample
	// A replayed sample whose time is in a shot takes that one, since none may have been open when it came.
	replay bool

	arrival, due, since time.Time

	// largest is the most that Size has been since the batch forgot its series. Cramped is set once a stream must do that again.
	largest int
	// largestSample is the bytes of the largest that was a block by itself.
	largestSample int
	readerRoom    int64
	borrowed      *memory.Hold
	cramped       bool
	// ofText is set if the inputs are lines or rows, which can be told apart when they share a letter.
	ofText     bool
	ownLetters int

	spellings         map[string]*Series
	remembered, era   int
	identity          []byte
	undeclaredName    string
	undeclaredRefusal *deadletter.Refusal
}

// Refusal is a dead letter, as the sender is told of it.
type Refusal struct {
	Item   int               `json:"item"`
	Reason deadletter.Reason `json:"reason"`
	Detail string            `json:"detail"`
}

// pending is a batch's part for one topic.
type pending struct {
	topic    *topology.Topic
	timeline *shot.Timeline
	entries  spool.Batch
	series   map[string]*Series
	active   []*Series // those that may have samples, in order of arrival
	gathered int
	due      time.Time
	// updated has the times of the state updates among the entries, by key.
	updated map[string]fieldTimes

	// What each sample would otherwise work out again.
	state, shotKeyed bool
	fields           map[string]int
	fixedSize        int
	varying          []int
}

// NewBatch returns an empty batch. Arrive must be called before samples are added.
func (in *Intake) NewBatch(origin record.Origin) *Batch {
	return &Batch{
		Origin: origin, intake: in, rules: in.Rules(), letters: in.Letters.NewBag(), since: time.Now(),
		written: map[*spool.Log]spool.Position{}, spellings: map[string]*Series{}, ofText: isText(&origin),
	}
}

func isText(origin *record.Origin) bool {
	return origin.Format == record.LineProtocolFormat || origin.Format == record.JSONFormat && origin.Field == ""
}

// Limits returns the limits in force.
func (b *Batch) Limits() *Limits { return &b.rules.Limits }

// Arrive says when the input that follows came in, and picks up any news of the config and the shots.
func (b *Batch) Arrive(at time.Time) {
	b.arrival, b.Origin.Arrival = at, at.UnixNano()
	rules := b.intake.Rules()
	if b.replay { // one config holds for all of the batch, which so has one part for each log
		rules = b.rules
	}
	if at.Sub(b.since) > memorySpan {
		b.since, b.ownLetters, b.cramped = time.Now(), 0, true
	}
	if rules != b.rules || b.remembered >= mostRemembered || b.cramped {
		b.rules = rules
		b.forget()
	}
	for _, p := range b.topics {
		p.timeline = b.intake.Timeline(p.topic.Machine())
	}
}

// forget drops every series. What they gathered stays, due at once, so that nothing overtakes it.
func (b *Batch) forget() {
	b.topics = slices.DeleteFunc(b.topics, func(p *pending) bool {
		b.sealAll(p)
		p.series = map[string]*Series{}
		if p.entries.Size() > 0 {
			p.due, b.due = b.arrival, b.arrival
		}
		return p.entries.Size() == 0
	})
	b.spellings, b.remembered, b.undeclaredRefusal = map[string]*Series{}, 0, nil
	b.largest, b.largestSample, b.cramped, b.sample = 0, 0, false, Sample{}
	b.borrowed.Release()
	b.era++
}

// Topics yields those that the batch has lately had samples for.
func (b *Batch) Topics() iter.Seq[*topology.Topic] {
	return func(yield func(*topology.Topic) bool) {
		for i := 0; i < len(b.topics) && yield(b.topics[i].topic); {
			i++
		}
	}
}

// Era changes whenever the batch forgets its series.
func (b *Batch) Era() int { return b.era }

func (b *Batch) pendingOf(topic *topology.Topic) *pending {
	for _, p := range b.topics {
		if p.topic == topic {
			return p
		}
	}
	p := &pending{
		topic: topic, timeline: b.intake.Timeline(topic.Machine()), entries: spool.Batch{Log: b.intake.Spool.Log(topic.Name)},
		series: map[string]*Series{}, updated: map[string]fieldTimes{}, state: topic.Class == topology.State, shotKeyed: topic.ShotKeyed(),
		fields: make(map[string]int, len(topic.Fields)), fixedSize: 8,
	}
	for i := range topic.Fields {
		field := &topic.Fields[i]
		p.fields[field.Name] = i
		if field.Width() == 0 {
			p.varying, p.fixedSize = append(p.varying, i), p.fixedSize+4
		}
		p.fixedSize += field.Width()
	}
	b.topics = append(b.topics, p)
	return p
}

// Refuse makes a dead letter of some input. The topic is nil if none is known.
func (b *Batch) Refuse(topic *topology.Topic, key string, input []byte, refusal *deadletter.Refusal) {
	b.RefusePart(topic, key, input, refusal, 0)
}

// RefusePart is Refuse for one part, counted from 1, of an input too large to hold.
func (b *Batch) RefusePart(topic *topology.Topic, key string, input []byte, refusal *deadletter.Refusal, part int) {
	letter := &deadletter.Letter{Key: key, Value: input, Refusal: *refusal, Stored: b.Stored, Part: part}
	if topic != nil {
		letter.Topic = topic.Name
	}
	b.refuse(letter)
}

func (b *Batch) refuse(letter *deadletter.Letter) {
	if b.forbidden != nil { // or a replay would store it after all
		return
	}
	letter.Origin = b.Origin
	if b.ownLetters++; b.ofText && b.ownLetters > mostOwnLetters {
		b.letters.Share(letter)
	} else {
		b.letters.Add(letter)
	}
	if letter.Part > 1 {
		return
	}
	b.Refused++
	if len(b.Refusals) < mostRefusals {
		b.Refusals = append(b.Refusals, Refusal{b.Item, letter.Reason, letter.Detail})
	}
}

func (b *Batch) lose(samples int, reason string, cause error) {
	b.lossCause = cause
	b.intake.Metrics.Lost.WithLabelValues(b.Origin.Feed, reason).Add(float64(samples))
	slog.Error("samples lost", "feed", b.Origin.Feed, "samples", samples, "reason", reason, "error", cause)
}

// Size is about the bytes that wait in the batch.
func (b *Batch) Size() (size int) {
	for _, p := range b.topics {
		size += p.gathered + p.entries.Size()
	}
	return size
}

// Ripe reports whether a stream should write the batch without waiting for the linger: when
// it is as large as it may get, or when its blocks are long enough that waiting gains nothing.
// If memory is short, the next Arrive frees the batch's.
func (b *Batch) Ripe() bool {
	const largest, least, longEnough = 8 << 20, 1 << 20, 16 << 10
	size, series := b.Size(), 0
	for _, p := range b.topics {
		series += len(p.active)
	}
	return !b.borrowRoom() || size >= min(largest, max(least, series*longEnough))
}

func (b *Batch) sealAll(p *pending) {
	for _, s := range p.active {
		b.seal(s)
		s.listed = false
	}
	clear(p.active)
	p.active = p.active[:0]
}

// take seals the topics that are due by a time, or all for the zero time, and returns their entries.
func (b *Batch) take(by time.Time) (batches []*spool.Batch) {
	var next time.Time
	for _, p := range b.topics {
		switch {
		case p.due.IsZero():
		case by.IsZero() || !p.due.After(by):
			b.sealAll(p)
			batches, p.entries.Due, p.due = append(batches, &p.entries), p.due, time.Time{}
		case next.IsZero() || p.due.Before(next):
			next = p.due
		}
	}
	b.due = next
	return batches
}

func countSamples(batches []*spool.Batch) (samples int) {
	for _, batch := range batches {
		samples += batch.Samples()
	}
	return samples
}

func (b *Batch) write(batches []*spool.Batch, appendTo func(...*spool.Batch) error) error {
	before := countSamples(batches)
	err := appendTo(batches...)
	b.shareUpdates()
	b.intake.Metrics.FeedSamples.WithLabelValues(b.Origin.Feed).Add(float64(before - countSamples(batches)))
	if err != nil {
		b.intake.lastRejection.Store(&rejection{err, time.Now()})
		return err
	}
	for _, batch := range batches {
		b.written[batch.Log] = batch.Log.Written()
	}
	return nil
}

// persist writes batches, and tries again until ctx ends.
func (b *Batch) persist(ctx context.Context, batches []*spool.Batch) error {
	for {
		err := b.write(batches, b.intake.Spool.Append)
		if err == nil || !sleep.For(ctx, retryEvery) {
			return err
		}
	}
}

// Flush is for a stream, which cannot be told to come again: it writes what is due by a time, or
// everything for the zero time, and waits for room as long as it takes. That slows the sender.
// Once ctx ends, what still finds no room is counted as lost.
func (b *Batch) Flush(ctx context.Context, by time.Time) {
	b.letters.Flush()
	batches := b.take(by)
	if len(batches) == 0 || b.persist(ctx, batches) == nil {
		return
	}
	for _, batch := range batches {
		if err := b.write([]*spool.Batch{batch}, b.intake.Spool.Overdraw); errors.Is(err, spool.ErrFull) {
			b.lose(batch.Samples(), "spool_full", err)
		} else if err != nil {
			b.lose(batch.Samples(), "spool_failed", err)
		}
		b.drop(batch)
	}
}

// drop forgets entries that will never be written.
func (b *Batch) drop(entries *spool.Batch) {
	entries.Reset()
	for _, p := range b.topics {
		if &p.entries == entries {
			clear(p.updated)
		}
	}
}

// Hasten writes everything if there is room before ctx ends, and otherwise leaves it for a later Flush.
func (b *Batch) Hasten(ctx context.Context) {
	b.letters.Flush()
	if batches := b.take(time.Time{}); len(batches) > 0 && b.persist(ctx, batches) != nil {
		for _, p := range b.topics {
			b.touch(p)
		}
	}
}

// Sync is Flush of everything, and returns nil once all that the batch has taken is durable.
func (b *Batch) Sync(ctx context.Context) error {
	b.Flush(ctx, time.Time{})
	return b.awaitWritten(ctx)
}

// awaitWritten returns nil once all that the batch has written so far is durable, and none of it was lost.
func (b *Batch) awaitWritten(ctx context.Context) error {
	err, unbroken := b.lossCause, context.WithoutCancel(ctx)
	for log, position := range b.written {
		err = errors.Join(err, log.WaitSynced(unbroken, position))
	}
	clear(b.written)
	b.lossCause = nil
	return errors.Join(err, b.letters.Sync(unbroken))
}

package ingest

import (
	"cmp"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// BlockSize is the bytes of samples at which a block ends. With one more sample it still fits a record.
const BlockSize = 128 << 10

// A table's rows are worth a block of their own from this size on, and worth a look at whether their times are evenly spaced.
const longBlock = BlockSize / 4

// What a series costs in memory and in the spool, beside its samples, and what each of its fields adds to that in memory.
const seriesOverhead, fieldOverhead = 512, 192

// Series gathers the samples of one series of a batch. It is good until the batch's next Arrive.
type Series struct {
	pending *pending
	block   *block.Block
	size    int
	// named is set if the sender named the shot. Otherwise span is where the block's shot was last found.
	named             bool
	span              shot.Span
	timeline          *shot.Timeline
	listed, wasSparse bool
	// ofTable is set once rows of a long table have been added.
	ofTable bool
	// partition and encoder are good for as long as the block's shot stays.
	partition int32
	encoder   *record.Encoder
	// Note holds whatever the feed wants to keep with the series.
	Note any
}

// Topic is the topic of the series.
func (s *Series) Topic() *topology.Topic { return s.pending.topic }

// Key is the key of the series, or of its latest sample where that is the open shot.
func (s *Series) Key() string { return s.block.Key }

// Series returns the series of an identity, which it keeps.
func (b *Batch) Series(id *Identity) (*Series, *deadletter.Refusal) {
	topic := id.Topic
	if refusal := id.setTags(b.Origin.Tags); refusal != nil {
		return nil, refusal
	} else if topic.ShotKeyed() {
		id.Shot = id.Key
	} else if id.Key == "" {
		return nil, deadletter.Refuse(deadletter.MissingKey, "a sample of %s needs its key, %s (in line protocol, as a tag)", topic.Name, topic.Key)
	} else if id.ShotInferred { // only a hint, which ingestd can work out anew
		id.Shot = ""
	}
	if b.Origin.Version != "" && id.Shot == "" {
		return nil, deadletter.Refuse(deadletter.MissingKey, "a sample that is to replace others must name its shot_id")
	}
	id.ShotInferred, id.Version = false, b.Origin.Version
	if refusal := id.takeChannelScale(b.rules.Channels); refusal != nil {
		return nil, refusal
	}
	p := b.pendingOf(topic)
	id.Feed = b.Origin.Feed
	b.identity = id.AppendIdentity(b.identity[:0])
	if s := p.series[string(b.identity)]; s != nil {
		return s, nil
	}
	if limit := b.rules.Limits.Series; !b.intake.admit(topic, &id.Series, limit) {
		return nil, deadletter.Refuse(deadletter.TooManySeries,
			"%s already has %d series within the hour: raise limits.series, or take values that keep changing out of the key and labels", topic.Name, limit)
	}
	s := &Series{pending: p, block: block.New(&topic.Schema, id.Series), named: id.Shot != ""}
	p.series[string(b.identity)] = s
	b.remembered += 2*seriesOverhead + fieldOverhead*(len(topic.Fields)-1) + len(b.identity)
	return s, nil
}

// Recall returns the series that Remember was given for a feed's own spelling of it, or nil.
func (b *Batch) Recall(spelling []byte) *Series {
	if b.Origin.Tags != "" {
		return nil
	}
	return b.spellings[string(spelling)]
}

// Remember spares a feed the work of parsing a series again.
func (b *Batch) Remember(spelling []byte, s *Series) {
	const entryOverhead = 64
	if b.remembered < mostRemembered && b.Origin.Tags == "" {
		b.spellings[string(spelling)] = s
		b.remembered += len(spelling) + entryOverhead
	}
}

// joinShot gives the series the shot that is under way at a time. If that is another than before, its block ends.
func (b *Batch) joinShot(s *Series, at int64) *deadletter.Refusal {
	if s.named {
		return nil
	}
	topic := s.pending.topic
	if s.timeline != s.pending.timeline || !s.span.Covers(at) {
		s.timeline, s.span = s.pending.timeline, s.pending.timeline.At(at)
		if s.span.Shot != s.block.Shot {
			b.seal(s)
			s.encoder = nil
			s.block.Shot, s.block.ShotInferred = s.span.Shot, s.span.Shot != ""
			if topic.ShotKeyed() {
				s.block.Key = s.span.Shot
			}
		}
	}
	if s.block.Key == "" {
		return deadletter.Refuse(deadletter.NoOpenShot,
			"the sample names no shot_id, and no shot is open on %s: run `ingestd shot start %[1]s ID` first, or add `--at TIME` now and replay it", topic.Machine())
	}
	return nil
}

// AddEven adds evenly spaced samples of one field, or ones with their own times if times is not nil.
// They must not span two shots. Its arguments are not kept.
func (b *Batch) AddEven(s *Series, values []byte, start int64, rateHz float64, times []int64) *deadletter.Refusal {
	at := start
	if s.pending.topic.ShotKeyed() && s.pending.timeline.At(at).Shot == "" && at > b.Origin.Arrival {
		at = b.Origin.Arrival // a replay runs ahead of the clock, and may pass the end of its shot
	}
	if refusal := b.joinShot(s, at); refusal != nil {
		return refusal
	}
	whole := *s.block
	whole.Columns = []block.Column{{Field: s.block.Columns[0].Field, Data: values}}
	whole.Rows, whole.Times = whole.Columns[0].Len(), times
	if times == nil {
		whole.StartNS, whole.RateHz = start, rateHz
	}
	b.addBlock(s, &whole)
	return nil
}

// TakesNumber reports whether a measurement's only field is one number, of that name.
func (s *Series) TakesNumber(name []byte) bool {
	field := &s.block.Columns[0].Field
	return !s.pending.state && len(s.block.Columns) == 1 && field.Type.Numeric() && len(field.Shape) == 0 && field.Name == string(name)
}

// AddNumber is the fast path for a series that TakesNumber. If it returns false it
// has done nothing, and the caller must add the sample through Start.
func (b *Batch) AddNumber(s *Series, at int64, value *block.Scalar) bool {
	column := &s.block.Columns[0]
	if !b.onFastPath(s, at) || len(column.Nulls) > 0 {
		return false
	}
	data, err := block.AppendScalar(column.Data, column.Type, value)
	if err != nil {
		return false
	}
	column.Data = data
	b.endRows(s, []int64{at}, s.pending.fixedSize)
	return true
}

// AddRow is AddRun for one row, and reports whether it took it.
func (b *Batch) AddRow(s *Series, at int64, fields []*block.Column, row int) bool {
	if !b.takesRow(s, at) {
		return false
	}
	for i, field := range fields {
		s.block.Columns[i].AppendRow(field, row)
	}
	b.endRows(s, []int64{at}, s.pending.fixedSize)
	return true
}

// takesRow leaves a large row to AddRun, which does not copy it.
func (b *Batch) takesRow(s *Series, at int64) bool {
	return b.onFastPath(s, at) && s.pending.fixedSize < longBlock
}

// TakesRows reports whether AddRow would take a row at each of some times, which lie between these two.
func (b *Batch) TakesRows(s *Series, earliest, latest int64) bool {
	return b.takesRow(s, earliest) && b.takesRow(s, latest)
}

// AddEvery is AddRow for every step-th row of a range, of which TakesRows holds.
func (b *Batch) AddEvery(s *Series, times []int64, fields []*block.Column, from, to, step int) {
	var picked [64]int64
	s.ofTable = true
	for size := s.pending.fixedSize; from < to; {
		count := min((to-from-1)/step+1, s.rowsUntilFull(), len(picked))
		for i, field := range fields {
			s.block.Columns[i].AppendEvery(field, from, step, count)
		}
		for i := range picked[:count] {
			picked[i], from = times[from], from+step
		}
		b.endRows(s, picked[:count], count*size)
	}
}

// AddRun is the fast path for a range of a table's rows. The columns must be the fields of a measurement: in their order,
// of their types, and of fixed width. It returns the row at which it stopped, which the caller may have to add through Start.
func (b *Batch) AddRun(s *Series, times []int64, fields []*block.Column, from, to int) int {
	p := s.pending
	if !b.onFastPath(s, times[from]) && (b.replay || s.pending.shotKeyed || b.joinShot(s, times[from]) != nil) {
		return from
	}
	if to = min(to, from+s.rowsUntilFull()); !s.named && !p.shotKeyed {
		to = from + s.span.CoversLeading(times[from:to])
	}
	if s.block.Rows == 0 && (to-from)*p.fixedSize >= longBlock { // and so it need not be copied into one
		run := *s.block
		run.Rows, run.Times, run.Columns = to-from, times[from:to], slices.Clone(run.Columns)
		for i, field := range fields {
			part := field.Slice(from, to)
			run.Columns[i].Data, run.Columns[i].Nulls = part.Data, part.Nulls
		}
		run.ImplyTimes()
		p.entries.Grow(2 * BlockSize)
		b.addBlock(s, &run)
		return to
	}
	for i, field := range fields {
		s.block.Columns[i].Append(new(field.Slice(from, to)), to-from)
	}
	b.endRows(s, times[from:to], (to-from)*p.fixedSize)
	return to
}

// rowsUntilFull is how many more rows of a fixed size bring the series' block to BlockSize.
func (s *Series) rowsUntilFull() int { return (BlockSize-s.size-1)/s.pending.fixedSize + 1 }

func (b *Batch) onFastPath(s *Series, at int64) bool {
	if s.pending.shotKeyed {
		at = b.Origin.Arrival
	}
	sameShot := s.named || s.timeline == s.pending.timeline && s.span.Covers(at) && s.block.Key != ""
	return sameShot && !b.replay
}

// endRows completes samples whose cells are in the series' columns.
func (b *Batch) endRows(s *Series, times []int64, size int) {
	p, samples := s.pending, s.block
	if samples.Rows == 0 {
		p.gathered += seriesOverhead
		b.touch(p)
		if !s.listed {
			s.listed, p.active = true, append(p.active, s)
		}
	}
	if samples.Rows += len(times); len(times) == 1 { // which spares a call of memmove
		samples.Times = append(samples.Times, times[0])
	} else {
		samples.Times = append(samples.Times, times...)
	}
	p.gathered += size
	s.size += size
	if s.size >= BlockSize {
		b.seal(s)
	}
}

// seal ends the series' block.
func (b *Batch) seal(s *Series) {
	if s.block.Rows == 0 {
		return
	}
	s.pending.entries.Grow(s.pending.gathered)
	sealed := s.block
	if s.ofTable && s.size >= longBlock {
		sealed = new(*s.block)
		sealed.ImplyTimes()
	}
	b.addBlock(s, sealed)
	s.pending.gathered -= s.size + seriesOverhead
	// Its memory goes once two blocks in a row have used a sixteenth of it or less.
	sparse := s.size < cap(s.block.Times)
	s.block.Reset()
	if sparse && s.wasSparse {
		s.block = block.New(s.block.Schema, s.block.Series)
	}
	s.size, s.wasSparse = 0, sparse
}

func (b *Batch) addBlock(s *Series, samples *block.Block) {
	if samples.Rows == 0 {
		return
	}
	if s.encoder == nil {
		s.encoder, s.partition = new(record.Encoder), kafka.PartitionOf(samples.Key, s.pending.topic.Partitions)
	}
	if samples.Large() { // a buffer that grew by appending would have the sample copied once more
		s.pending.entries.Grow(samples.Size() + BlockSize)
		b.largestSample = max(b.largestSample, samples.Size())
	}
	b.addEntry(s.pending, &spool.Draft{
		Kind: record.KindOf(samples.Schema), Partition: s.partition, Samples: samples.Rows, Key: samples.Key, Meta: []byte(samples.Version),
		AppendValue: func(dst []byte) []byte { return s.encoder.Append(dst, samples) },
		Describe:    func(extent *block.Extent) { extent.AddBlock(samples) },
	})
}

func (b *Batch) addEntry(p *pending, draft *spool.Draft) {
	if err := p.entries.Add(draft); err != nil { // samples are checked and bounded before they get here
		b.lose(draft.Samples, "unencodable", err)
	}
	b.touch(p)
}

// touch starts a topic's linger.
func (b *Batch) touch(p *pending) {
	if p.due.IsZero() {
		p.due = b.arrival.Add(p.topic.Linger)
		b.due = cmp.Or(b.due, p.due)
		if p.due.Before(b.due) {
			b.due = p.due
		}
	}
}

// Due is when the batch's oldest sample has lingered long enough, or zero if it has none.
func (b *Batch) Due() time.Time { return b.due }

// lastDue is when all of the batch's samples will have lingered long enough.
func (b *Batch) lastDue() (last time.Time) {
	for _, p := range b.topics {
		if p.due.After(last) {
			last = p.due
		}
	}
	return last
}

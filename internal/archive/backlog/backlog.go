// Package backlog reads the part of a partition that is in Kafka and not yet in
// the cold store, each sample once. Tiering and reads share it, so they agree.
package backlog

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// Cursor is a place in a partition, with the numbers seen up to there.
type Cursor struct {
	coldfile.Progress
	// Repeats counts the samples left out because they were seen before.
	Repeats uint64
	// Expired counts the records that Kafka dropped between the cold store's end and this cursor's start.
	Expired int64

	// FalseStamp is the offset at which it last showed that another writer has used a daemon's numbers.
	FalseStamp *int64
	// Unfinished is set if the last scan ended before the parts of a sample did. The cursor is then before the first of them.
	Unfinished *record.Unfinished
	// GivenUp, if set, is one that a scan to the partition's end does not wait for, unless it has got more parts.
	GivenUp *record.Unfinished

	parts     record.Assembler
	cluster   *kafka.Cluster
	partition *kafka.Partition
	decoder   block.Decoder
	letters   bool
	openGap   bool // the last gap still lacks its end
}

// Resume returns a cursor where the cold store ends. If Kafka's log is no longer the one that was tiered, the cursor starts
// at the log's beginning, and the seen numbers keep out repeats.
func Resume(ctx context.Context, cluster *kafka.Cluster, partition *kafka.Partition, topic *topology.Topic, tiered coldfile.Progress) (*Cursor, error) {
	c := &Cursor{Progress: tiered, cluster: cluster, partition: partition, decoder: block.Decoder{KeyName: topic.Key}, letters: topic.Class == topology.DeadLetter}
	c.Seen, c.Proofs, c.Gaps = tiered.Seen.Clone(), tiered.Proofs.Clone(), slices.Clone(tiered.Gaps)
	sameLog := c.TopicID == "" || c.TopicID == partition.TopicID() && c.Next <= partition.End
	if sameLog && c.Last != nil {
		var err error
		if sameLog, err = c.Last.Holds(ctx, cluster, partition); err != nil {
			return nil, err
		}
	}
	if c.TopicID = partition.TopicID(); !sameLog {
		c.Next, c.Last = partition.Start, nil
	}
	if c.Next < partition.Start {
		expired := sequence.Range{From: uint64(c.Next), To: uint64(partition.Start)}
		if c.Next = partition.Start; !c.letters || tiered.TopicID != "" { // dead letters that expired before the first was ever tiered are no gap
			c.Expired = int64(expired.Len())
			c.addGap(coldfile.Gap{Records: c.Expired, TopicID: c.TopicID, Offsets: expired})
		}
	}
	c.First = c.Next
	return c, nil
}

// Within returns a copy of the cursor that reads no further than a partition's End.
func (c *Cursor) Within(partition *kafka.Partition) *Cursor {
	copied := *c
	copied.partition, copied.Seen, copied.Gaps, copied.decoder = partition, c.Seen.Clone(), slices.Clone(c.Gaps), block.Decoder{KeyName: c.decoder.KeyName}
	copied.Proofs = c.Proofs.Clone()
	return &copied
}

// Visitor receives the records that a scan finds. Samples and Unusable can end the scan before a record by returning
// kafka.ErrStop.
type Visitor struct {
	// Wanted, if set, lets the records of other keys go by undecoded.
	Wanted func(key []byte) bool
	// Room, if set, is asked before samples that come in parts take so many bytes.
	Room func(bytes int64) error
	// Samples gets the new samples of one record.
	Samples func(parts []block.Chunk) error
	// Unusable gets a record that ingestd did not write or cannot decode.
	Unusable func(offset int64, letter *deadletter.Letter) error
}

// Scan moves the cursor towards the partition's end.
func (c *Cursor) Scan(ctx context.Context, visitor Visitor) error {
	defer c.endScan()
	return c.scanTo(ctx, c.partition.End, &visitor, nil)
}

// scanTo moves the cursor towards an offset. Observe, if set, sees each record that it passes, with the
// whole record that it ends. That is nil for any part but the last.
func (c *Cursor) scanTo(ctx context.Context, end int64, visitor *Visitor, observe func(whole *kgo.Record, at record.Place)) (err error) {
	part := *c.partition
	part.End, c.parts.Room = end, visitor.Room
	c.Next, err = c.cluster.Scan(ctx, &part, c.Next, func(r *kgo.Record) error {
		whole, stamp, err := c.takeRecord(r, visitor)
		if err != nil {
			return err
		}
		if c.Last = (&record.Place{TopicID: c.TopicID, Offset: r.Offset, Source: stamp.Source, Seq: stamp.Numbers.From}); whole != nil {
			c.parts.Forget(stamp)
		}
		if observe != nil {
			observe(whole, *c.Last)
		}
		return nil
	})
	return err
}

// inSample reports whether the cursor is among the parts of a sample.
func (c *Cursor) inSample() bool { return len(c.parts.Unfinished()) > 0 }

func (c *Cursor) endScan() {
	c.Unfinished = nil
	for _, sample := range c.parts.Unfinished() {
		if c.GivenUp == nil || sample.Latest != c.GivenUp.Latest || c.Next < c.partition.End {
			c.Unfinished = &record.Unfinished{First: sample.First, Latest: sample.Latest}
			c.Next, c.Last = sample.First, sample.Before
			break
		}
	}
	if c.parts = (record.Assembler{}); c.openGap {
		gap := &c.Gaps[len(c.Gaps)-1]
		gap.To, c.openGap = max(gap.From, time.Now().UnixNano()), false
	}
	c.TidyGaps()
}

// takeRecord returns the whole record that one is or completes, if it does.
func (c *Cursor) takeRecord(r *kgo.Record, visitor *Visitor) (whole *kgo.Record, stamp record.Stamp, err error) {
	if stamp, err = record.ReadStamp(r); errors.Is(err, record.ErrFalseStamp) {
		c.FalseStamp = new(r.Offset)
	}
	switch {
	case errors.Is(err, record.ErrForeign) && c.letters: // a dead-letter topic has no dead letters of its own
		return r, stamp, nil
	case errors.Is(err, record.ErrForeign):
		return r, stamp, visitor.Unusable(r.Offset, deadletter.OfRecord(r, deadletter.Foreign, err))
	case err != nil:
		return nil, stamp, err
	case c.letters || !record.IsPart(r):
		whole = r
	case stamp.Numbers.Len() == 1 && len(c.fresh(r, stamp)) == 0:
		return nil, stamp, nil
	default:
		if whole, err = c.parts.Add(r, stamp, c.Last); errors.Is(err, record.ErrBadPart) {
			return nil, stamp, visitor.Unusable(r.Offset, deadletter.OfRecord(r, deadletter.Undecodable, err))
		} else if whole == nil {
			return nil, stamp, err
		}
	}
	stamp, err = c.take(whole, stamp, visitor)
	return whole, stamp, err
}

func (c *Cursor) take(r *kgo.Record, stamp record.Stamp, visitor *Visitor) (record.Stamp, error) {
	if visitor.Wanted != nil && !visitor.Wanted(r.Key) && stamp.Numbers.Len() > 0 && c.follows(stamp) {
		c.note(stamp, c.fresh(r, stamp))
		return stamp, nil
	}
	b, err := c.decode(r, &stamp)
	if err != nil {
		return stamp, visitor.Unusable(r.Offset, deadletter.OfRecord(r, deadletter.Undecodable, err))
	}
	fresh := c.fresh(r, stamp)
	if b.Block != nil {
		if err := c.visitNew(b, stamp, fresh, visitor); err != nil {
			return stamp, err
		}
	} else if stamp.Numbers.Len() > 0 {
		c.noteMissing(stamp)
	}
	c.note(stamp, fresh)
	return stamp, nil
}

// fresh returns the numbers of a record that are no repeat.
func (c *Cursor) fresh(r *kgo.Record, stamp record.Stamp) []sequence.Range {
	fresh, clash := c.Proofs.Fresh(c.Seen, stamp)
	if clash || len(fresh) > 0 && c.Proofs.Doubts(stamp) {
		c.FalseStamp = new(r.Offset)
	}
	return fresh
}

func (c *Cursor) note(stamp record.Stamp, fresh []sequence.Range) {
	if c.Seen.Add(stamp.Source, stamp.Covered()); len(fresh) > 0 {
		c.Proofs.Add(stamp)
	}
}

func (c *Cursor) decode(r *kgo.Record, stamp *record.Stamp) (block.Chunk, error) {
	if c.letters {
		return block.Chunk{Block: deadletter.Row(r, stamp)}, nil
	}
	return record.Decode(r, &c.decoder, stamp)
}

// noteMissing opens a gap if numbers are missing before a record.
func (c *Cursor) noteMissing(stamp record.Stamp) {
	if !c.openGap && !c.follows(stamp) && !c.letters && !c.Proofs.Doubts(stamp) {
		c.addGap(coldfile.Gap{Source: stamp.Source, Numbers: sequence.Range{From: c.Seen.Next(stamp.Source), To: stamp.Covered().From}})
	}
}

// follows reports whether no number is missing before a record.
func (c *Cursor) follows(stamp record.Stamp) bool {
	return !c.openGap && stamp.Covered().From <= c.Seen.Next(stamp.Source)
}

func (c *Cursor) visitNew(b block.Chunk, stamp record.Stamp, fresh []sequence.Range, visitor *Visitor) error {
	var parts []block.Chunk
	repeats := stamp.Numbers.Len()
	for _, missing := range fresh {
		parts = append(parts, b.Slice(int(missing.From-stamp.Numbers.From), int(missing.To-stamp.Numbers.From)))
		repeats -= missing.Len()
	}
	if len(parts) > 0 {
		if err := visitor.Samples(parts); err != nil {
			return err
		}
	}
	c.Repeats += repeats
	first, last := b.Span()
	if c.noteMissing(stamp); c.openGap {
		gap := &c.Gaps[len(c.Gaps)-1]
		gap.From, gap.To, c.openGap = min(gap.From, first), max(gap.From, last), false
	}
	c.LastTime = &last
	return nil
}

// addGap opens a gap after the last sample. The next sample closes it.
func (c *Cursor) addGap(gap coldfile.Gap) {
	gap.From, gap.To = math.MinInt64, math.MaxInt64
	if c.LastTime != nil {
		gap.From = *c.LastTime
	}
	c.AddGap(gap)
	c.openGap = true
}

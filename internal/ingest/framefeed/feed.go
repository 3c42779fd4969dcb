// Package framefeed takes in a digitizer's stream of binary samples.
package framefeed

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
)

const (
	// MaxChannels keeps a row within a connection's own buffer.
	MaxChannels = 4096
	largestRead = 8 << 20
	// Past this many runs in one flush, a rate is too awkward for a start and a rate, and samples get their own times.
	mostRuns = 64
)

// Options describes a digitizer.
type Options struct {
	Sample   frames.Sample
	RateHz   float64
	BurstGap time.Duration
	MaxSkew  time.Duration
	Channels []Channel
	Layout   frames.Layout
	// AtTrigger makes each burst a discharge, whose trigger is at the row that Pretrigger counts.
	AtTrigger  bool
	Pretrigger int
}

// Machines returns those that the channels belong to.
func (o *Options) Machines() (machines []string) {
	for _, channel := range o.Channels {
		if machine := channel.Topic.Machine(); !slices.Contains(machines, machine) {
			machines = append(machines, machine)
		}
	}
	return machines
}

// Channel says where one column of the rows goes.
type Channel struct {
	Topic *topology.Topic
	block.Series
	OffsetBinary bool
}

// Validate checks that the channel's topic can take such samples without loss.
func (c *Channel) Validate(sample frames.Sample) error {
	topic := c.Topic
	if topic.Class != topology.Measurement || !topic.HasUnit() || !topic.Fields[0].Type.Numeric() {
		return fmt.Errorf("frames go to a measurement topic with counts or with one numeric field, and %s is not one", topic.Name)
	} else if topic.Fields[0].Width() == 0 {
		return fmt.Errorf("nothing in a stream of frames tells an array's length, so the shape of %s cannot have -1", topic.Name)
	}
	from, to := sample.Type, topic.Fields[0].Type
	wider := to.Size() > from.Size() && (to.Float() || !from.Float() && (to.Signed() || from.Unsigned()))
	switch {
	case c.scaled() && to != topology.Float64:
		return fmt.Errorf("a slope or an intercept needs a topic with counts, or with a float64 field, and %s has %s", topic.Name, to)
	case c.OffsetBinary && (from.Float() || !from.Signed()):
		return fmt.Errorf("offset binary is read into a signed integer, and the sample is %s", from)
	case from != to && !wider:
		return fmt.Errorf("%s holds %s, which cannot take every %s", topic.Name, to, from)
	}
	return nil
}

// scaled reports whether the slope and the intercept are applied here, because the topic has no place for them.
func (c *Channel) scaled() bool { return !c.Topic.Counts && (c.Slope != 1 || c.Intercept != 0) }

// Feed turns the rows of one digitizer into blocks. Its connections take turns, a burst at a time.
type Feed struct {
	Options
	// Health, if set, is told when the stream's times cannot be trusted.
	Health *health.Board
	name   string
	intake *ingest.Intake
	linger time.Duration
	turn   chan struct{}

	// The rest belongs to the connection that holds the turn.
	batch    *ingest.Batch
	splitter frames.Splitter // has the rows that are not yet written
	capacity int             // their most bytes, for the length of a burst
	oldest   time.Time
	wrote    time.Time
	burst    burst
	machines []string
	// count is where the counter stood when the last burst ended.
	count frames.Count
	// sender is the connection that had the turn last.
	sender *Stream
	// Of these two, a feed that is anchored at the trigger uses only the first, and any other only the second.
	triggered triggered
	timing    timing
}

// New returns a feed for channels that are valid.
func New(name string, options Options, intake *ingest.Intake) *Feed {
	f := &Feed{
		Options: options, name: name, intake: intake, linger: options.Channels[0].Topic.Linger, turn: make(chan struct{}, 1),
		splitter:  options.newSplitter(),
		burst:     newBurst(options.RateHz),
		triggered: triggered{since: time.Now().UnixNano(), came: math.MinInt64},
		timing:    timing{pace: pace{maxSkew: options.MaxSkew}},
	}
	f.batch, f.machines = f.newBatch(), options.Machines()
	for _, channel := range options.Channels {
		f.linger = min(f.linger, channel.Topic.Linger)
	}
	return f
}

func (f *Feed) newBatch() *ingest.Batch { return f.intake.NewBatch(record.Origin{Feed: f.name}) }

func (f *Feed) awaitTurn() {
	select {
	case f.turn <- struct{}{}:
	default:
		slog.Info("a connection waits for another's burst to end", "feed", f.name)
		f.turn <- struct{}{}
	}
}

// refuse makes a dead letter of bytes that are no samples.
func (f *Feed) refuse(ctx context.Context, batch *ingest.Batch, data []byte, refusal *deadletter.Refusal) {
	batch.Arrive(time.Now())
	batch.Refuse(f.Channels[0].Topic, "", data, refusal)
	batch.Flush(ctx, time.Time{})
}

// Follow makes the feed's first burst start no earlier than the last one of a stopped feed ended.
// It also withdraws that feed's problem, which the new settings may have mended.
func (f *Feed) Follow(stopped *Feed) {
	f.burst.anchor = stopped.burst.next()
	f.triggered.end = f.burst.anchor
	if stopped.AtTrigger {
		f.triggered.since, f.triggered.came = stopped.triggered.since, stopped.triggered.came
	}
	stopped.keepProblem()
	stopped.report(finding{})
}

func (f *Feed) waitingRows() int64 { return int64(f.splitter.Rows()) }

// writeDue is when the waiting rows have lingered long enough.
func (f *Feed) writeDue() time.Time {
	due := f.oldest.Add(f.linger)
	if held := f.timing.stall.decideAt; held.After(due) {
		return held
	}
	return due
}

// readSize is the bytes of rows that are worth writing together.
func (o *Options) readSize(rules *ingest.Rules) int {
	// Up to the largest read, each channel gets a block that is long beside its metadata, and beside a page's header in a cold file.
	const longBlock, shortBlock = 64 << 10, 4 << 10
	forBlocksOf := func(size int) int { return min(max(len(o.Channels)*size, leastRead), largestRead) }
	return rules.BufferSize(forBlocksOf(shortBlock), forBlocksOf(longBlock))
}

// findCapacity returns the bytes of rows that are written together: at least one, and no more than make a block of each channel.
func (f *Feed) findCapacity() int {
	rowSize := f.splitter.RowSize()
	largest := min(f.readSize(f.intake.Rules()), int(f.intake.Spool.MaxSize/8))
	return max(min(largest/rowSize, topology.OrdinarySampleBytes/f.widestSample()), 1) * rowSize
}

// write sends every whole row to the spool.
func (f *Feed) write(ctx context.Context) {
	count := f.splitter.Rows()
	if count == 0 {
		return
	}
	if !f.timing.stall.decideAt.IsZero() {
		f.decideStall()
	}
	f.batch.Arrive(f.oldest)
	runs := f.cut(count)
	f.splitter.Take(func(columns [][]byte) {
		for i := range f.Channels {
			f.Sample.Unpack(columns[i], f.Channels[i].OffsetBinary)
			f.writeChannel(&f.Channels[i], columns[i], runs)
			if i < len(f.Channels)-1 && f.batch.Size() > f.capacity { // samples that are stored wider than they came
				f.batch.Flush(ctx, time.Time{})
			}
		}
	})
	f.burst.rows, f.oldest = f.burst.rows+int64(count), time.Time{}
	f.batch.Flush(ctx, time.Time{})
	f.wrote = time.Now()
	if f.timing.byDevice {
		f.setMark() // the overlap may have passed
	}
}

// run is rows that become one block of each channel.
type run struct {
	from, to int
	start    int64
	times    []int64
}

// cut ends a run where a shot starts or ends, and where the clock needs a new start.
func (f *Feed) cut(count int) (runs []run) {
	timeOf := func(row int) int64 { return f.burst.timeOf(f.burst.rows + int64(row)) }
	for from := 0; from < count; from = runs[len(runs)-1].to {
		r := run{from: from, to: count, start: timeOf(from)}
		if !f.AtTrigger { // a burst at a trigger has one shot, wherever its times fall
			for _, machine := range f.machines {
				span := f.intake.Timeline(machine).At(r.start)
				r.to = from + sort.Search(r.to-from, func(row int) bool { return !span.Covers(timeOf(from + row)) })
			}
		}
		switch first := f.burst.rows + int64(from); {
		case f.burst.slewedHz != 0: // a measured rate is not exact to the nanosecond in any case
		case first >= 0 && len(runs) < mostRuns:
			r.to = from + f.burst.clock.Run(first, r.to-from)
		case !f.burst.clock.Whole():
			if first < 0 {
				r.to = from + int(min(int64(r.to-from), -first))
			}
			for row := from; row < r.to; row++ {
				r.times = append(r.times, timeOf(row))
			}
		}
		runs = append(runs, r)
	}
	return runs
}

func (f *Feed) series(channel *Channel) (*ingest.Series, *deadletter.Refusal) {
	id := ingest.Identity{Topic: channel.Topic, Series: channel.Series, Scaled: true}
	if !f.AtTrigger {
		id.Timing = f.timing.mark
		return f.batch.Series(&id)
	}
	id.Shot, id.Trigger, id.Burst = f.triggered.shot, f.burst.anchor, f.triggered.evidence
	return f.batch.BurstSeries(&id)
}

func (f *Feed) writeChannel(channel *Channel, counts []byte, runs []run) {
	stored, width := channel.Topic.Fields[0].Type, channel.Topic.Fields[0].Width()
	var values []byte
	if channel.scaled() {
		values = block.Scale(counts, f.Sample.Type, channel.Slope, channel.Intercept)
	} else {
		values = block.Convert(counts, f.Sample.Type, stored)
	}
	series, refused := f.series(channel)
	for _, r := range runs {
		refusal := refused
		if refusal == nil {
			refusal = f.batch.AddEven(series, values[r.from*width:r.to*width], r.start, cmp.Or(f.burst.slewedHz, f.RateHz), r.times)
		}
		if size := f.Sample.Type.Size() * channel.Elements(); refusal != nil {
			f.batch.Refuse(channel.Topic, channel.Key, counts[r.from*size:r.to*size], refusal)
		}
	}
}

package tiering

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// mostLetterBytes ends a file early, because its dead letters wait in memory until it is complete.
const mostLetterBytes = 8 << 20

// file is one attempt at a partition's next file.
type file struct {
	*partition
	// base is the partition's files before this one.
	base   *coldindex.Partition
	cursor *backlog.Cursor
	bursts *burstPlacer

	// Of its memory, room is for the writer, and joined for samples that come in parts.
	memory       *memory.Hold
	room, joined int64
	// cut is set if the file has to end before the pending records do.
	cut bool

	upload      coldstore.Upload
	out         io.Writer
	writer      *coldfile.Writer
	columns     *topology.Schema
	letters     []*deadletter.Letter
	letterBytes int
}

// write fills the file, and commits it if it is full or due. It reports whether it did.
func (f *file) write(ctx context.Context, due bool) (written bool, err error) {
	if err := f.awaitMemory(ctx); err != nil {
		return false, err
	}
	defer func() { f.memory.Release() }()
	if f.upload, err = f.Archive.NewUpload(ctx); err != nil {
		return false, err
	}
	defer f.upload.Close()
	f.out = f.upload
	f.cursor.GivenUp = f.stall.givenUp()
	if err = f.cursor.Scan(ctx, f.visitor(ctx)); err == nil && !f.cut {
		f.stall.note(f.cursor.Unfinished)
	}
	if err == nil && f.cursor.Unfinished != nil && f.cursor.Next == f.cursor.First && f.writer == nil && !f.pending.unrecorded {
		return false, nil
	}
	if heldBack := errors.Is(err, kafka.ErrOpenTransaction); heldBack && !due {
		return false, nil
	} else if err != nil && (!heldBack || f.cursor.Next == f.cursor.First) { // what lies before an open transaction need not wait for it
		return false, err
	}
	if f.writer == nil { // it has no samples, and only moves the offset on
		f.open(&f.topic.Schema)
	}
	size, err := f.writer.Flush()
	if err != nil {
		return false, err
	}
	f.learnFullAt(f.cursor.Next-f.cursor.First, size)
	if !f.cut && !due && !f.writer.Full() {
		return false, nil
	}
	err = f.commit(ctx)
	return err == nil, err
}

func (f *file) visitor(ctx context.Context) backlog.Visitor {
	noteCut := func(err error) error {
		f.cut = f.cut || errors.Is(err, kafka.ErrStop)
		return err
	}
	return backlog.Visitor{
		Room:     func(bytes int64) error { return f.awaitRoomFor(ctx, bytes) },
		Samples:  func(parts []block.Chunk) error { return noteCut(f.addSamples(parts)) },
		Unusable: func(offset int64, letter *deadletter.Letter) error { return noteCut(f.addLetter(offset, letter)) },
	}
}

// awaitMemory takes a turn. With more memory than that, the series of a file are in fewer pieces.
func (f *file) awaitMemory(ctx context.Context) (err error) {
	if f.memory, err = f.Memory.Reserve(ctx, memory.Tiering, f.Memory.Step()); err == nil {
		f.memory.Borrow(2 * f.Memory.Step())
		f.room = f.memory.Size()
	}
	return err
}

// awaitRoomFor makes the turn large enough for samples that are joined from their parts.
func (f *file) awaitRoomFor(ctx context.Context, bytes int64) (err error) {
	if needed := f.Memory.Step() + bytes; bytes > f.joined && needed > f.memory.Size() && !f.memory.Borrow(needed) {
		f.memory.Release()
		f.memory, err = f.Memory.Reserve(ctx, memory.Tiering, needed)
	}
	f.joined = max(f.joined, bytes)
	return err
}

// estimate encodes the first few of the pending records, and reports whether all of them would probably fill a file.
func (f *file) estimate(ctx context.Context) (full bool, err error) {
	const share = 32
	sample := *f.partition
	sample.source.End = min(f.pending.from+f.filling()/share+1, f.pending.end)
	trial := &file{partition: &sample, cursor: f.cursor.Within(&sample.source), bursts: f.bursts, out: io.Discard}
	if err := trial.awaitMemory(ctx); err != nil {
		return false, err
	}
	defer func() { trial.memory.Release() }()
	if err := trial.cursor.Scan(ctx, trial.visitor(ctx)); err != nil || trial.writer == nil {
		return err == nil, err
	}
	size, err := trial.writer.Flush()
	f.learnFullAt(trial.cursor.Next-trial.cursor.First, size)
	return f.probablyFull(), err
}

// learnFullAt estimates how many records fill a file. The estimate is capped at eight times the pending records, so that a
// change of rate is soon noticed.
func (f *file) learnFullAt(records, size int64) {
	f.fullAt = min(int64(1.05*float64(records)*float64(f.FileSize)/float64(size)), 8*(f.pending.end-f.pending.from)) + 1
}

func (f *file) open(columns *topology.Schema) {
	f.columns, f.writer = columns, coldfile.NewWriter(f.out, columns, f.FileSize)
	f.writer.Room = f.room - disk.StreamMemory
}

func (f *file) addSamples(parts []block.Chunk) error {
	schema := parts[0].Schema
	switch {
	case f.writer == nil && f.layout != nil && coldfile.Holds(f.layout, schema):
		f.open(f.layout)
	case f.writer == nil:
		f.open(schema)
	case f.writer.Full():
		return kafka.ErrStop
	case !coldfile.Holds(f.columns, schema):
		// With both sets of columns, the next file stays whole even if records of the two alternate.
		f.layout, _ = f.columns.Union(schema)
		return kafka.ErrStop
	}
	for _, part := range parts {
		part.Rate = part.DeclaredRate() // for the index, since the file spells out every time
		if err := f.addWithShots(part); err != nil {
			return err
		}
	}
	return nil
}

// addWithShots adds a chunk and infers its shot again, since more shots may be known now than when the samples came in.
func (f *file) addWithShots(b block.Chunk) error {
	if b.Burst != nil {
		f.bursts.place(b.Block)
		return f.writer.Add(b)
	}
	if f.topic.Class == topology.DeadLetter || b.Schema.ShotKeyed() || b.Shot != "" && !b.ShotInferred {
		return f.writer.Add(b)
	}
	return f.Timeline(f.topic.Machine()).Split(b, func(shot string, part block.Chunk) error {
		part.Shot = cmp.Or(shot, part.Shot)
		part.ShotInferred = part.Shot != ""
		return f.writer.Add(part)
	})
}

func (f *file) addLetter(offset int64, letter *deadletter.Letter) error {
	const overhead = 512
	if f.letterBytes >= mostLetterBytes {
		return kafka.ErrStop
	}
	if offset >= f.lettered {
		letter.Value = slices.Clone(letter.Value)
		f.letters, f.letterBytes = append(f.letters, letter), f.letterBytes+len(letter.Value)+overhead
	}
	return nil
}

func (f *file) commit(ctx context.Context) error {
	if err := f.Letters.Write(ctx, f.letters...); err != nil {
		return err
	}
	f.lettered = max(f.lettered, f.cursor.Next)
	if err := f.commitFile(ctx, f.topic, f.base, f.writer, f.upload, f.cursor.Progress); err != nil {
		return err
	}
	if f.topic.Class == topology.DeadLetter {
		return nil
	} else if f.cursor.FalseStamp != nil {
		f.Health.Report(record.FalseStamps(f.topic.Name, f.base.Index, *f.cursor.FalseStamp))
	}
	if f.member.Load().Show(ctx, f.topic.Name, f.base.Index, f.cursor.Next); !f.topic.Derived {
		f.Metrics.Tiered.WithLabelValues(f.topic.Name).Add(float64(f.writer.Rows()))
		f.Metrics.Repeats.WithLabelValues(f.topic.Name).Add(float64(f.cursor.Repeats))
	}
	return nil
}

// commitFile ends a file with its progress, makes it the next one of its partition, and reports the gaps that it adds.
func (t *Tierer) commitFile(ctx context.Context, topic *topology.Topic, base *coldindex.Partition, writer *coldfile.Writer, upload coldstore.Upload, progress coldfile.Progress) error {
	footer := progress.Since(&base.Progress)
	if err := writer.Close(&footer); err != nil {
		return err
	}
	if err := t.Archive.Commit(ctx, topic.Name, base, upload); err != nil {
		return err
	}
	t.Metrics.Files.WithLabelValues(topic.Name).Inc()
	slog.Debug("tiered", "topic", topic.Name, "partition", base.Index, "file", base.Next, "samples", writer.Rows())
	for _, gap := range progress.Gaps {
		if !slices.Contains(base.Progress.Gaps, gap) {
			t.reportGap(topic, base.Index, &gap)
		}
	}
	return nil
}

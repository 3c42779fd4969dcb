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
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

// mostLetterBytes ends a file early, because its dead letters wait in memory until it is complete.
const mostLetterBytes = 8 << 20

// file is one attempt at a partition's next file.
type file struct {
	*partition
	ref       coldfile.Ref
	cursor    *backlog.Cursor
	knownGaps []coldfile.Gap

	upload      coldstore.Upload
	out         io.Writer
	writer      *coldfile.Writer
	columns     *topology.Schema
	letters     []*deadletter.Letter
	letterBytes int
}

// write fills the file, and commits it if it is full or due. It reports whether it did.
func (f *file) write(ctx context.Context, due bool) (written bool, err error) {
	if f.upload, err = f.Store.NewUpload(); err != nil {
		return false, err
	}
	defer f.upload.Close()
	f.out = f.upload
	if err := f.cursor.Scan(ctx, backlog.Visitor{Samples: f.addSamples, Unusable: f.addLetter}); err != nil {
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
	if cut := f.cursor.Next < f.source.End; !cut && !due && !f.writer.Full() {
		return false, nil
	}
	err = f.commit(ctx)
	return err == nil, err
}

// estimate encodes the first few of the pending records, and reports whether all of them would probably fill a file.
func (f *file) estimate(ctx context.Context) (full bool, err error) {
	const share = 32
	sample := *f.partition
	sample.source.End = min(f.pending.from+f.filling()/share+1, f.pending.end)
	trial := &file{partition: &sample, cursor: f.cursor.Within(&sample.source), out: io.Discard}
	if err := trial.cursor.Scan(ctx, backlog.Visitor{Samples: trial.addSamples, Unusable: trial.addLetter}); err != nil || trial.writer == nil {
		return err == nil, err
	}
	size, err := trial.writer.Flush()
	f.learnFullAt(trial.cursor.Next-trial.cursor.First, size)
	return f.probablyFull(), err
}

// learnFullAt stays within eight times what is pending, so that a change of rate does not go unseen for long.
func (f *file) learnFullAt(records, size int64) {
	f.fullAt = min(int64(1.05*float64(records)*float64(f.FileSize)/float64(size)), 8*(f.pending.end-f.pending.from)) + 1
}

func (f *file) open(columns *topology.Schema) {
	f.columns, f.writer = columns, coldfile.NewWriter(f.out, columns, f.FileSize)
}

func (f *file) addSamples(parts []*block.Block) error {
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
		part.Rate = part.RateHz // for the index, since the file spells out every time
		if err := f.addWithShots(part); err != nil {
			return err
		}
	}
	return nil
}

// addWithShots renews an inferred shot, since more may be known by now than when the samples came in.
func (f *file) addWithShots(b *block.Block) error {
	if b.Schema.ShotKeyed() || b.Shot != "" && !b.ShotInferred {
		return f.writer.Add(b)
	}
	return f.Timeline(f.topic.Machine()).Split(b, func(shot string, part *block.Block) error {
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
	if err := errors.Join(f.writer.Close(&f.cursor.Progress), f.Letters.Write(ctx, f.letters...)); err != nil {
		return err
	}
	f.lettered = max(f.lettered, f.cursor.Next)
	if err := f.upload.Commit(ctx, f.ref.Name()); err != nil {
		return err
	}
	if f.member.Load().Show(ctx, f.topic.Name, f.ref.Partition, f.cursor.Next); !f.topic.Derived {
		f.Metrics.Tiered.WithLabelValues(f.topic.Name).Add(float64(f.writer.Rows()))
		f.Metrics.Repeats.WithLabelValues(f.topic.Name).Add(float64(f.cursor.Repeats))
	}
	f.Metrics.Files.WithLabelValues(f.topic.Name).Inc()
	for _, gap := range f.cursor.Gaps {
		if !slices.Contains(f.knownGaps, gap) {
			f.Metrics.Gaps.WithLabelValues(f.topic.Name).Inc()
			slog.Error("gap in the cold store", "topic", f.topic.Name, "partition", f.ref.Partition, "gap", gap.String())
		}
	}
	slog.Debug("tiered", "file", f.ref.Name(), "samples", f.writer.Rows())
	return nil
}

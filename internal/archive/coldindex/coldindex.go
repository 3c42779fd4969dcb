// Package coldindex is the index of the cold store: which file has which series, times and shots.
//
// It is a copy of the files' footers on local disk. It is made on first use, and again whenever it is lost or wrong.
// It also keeps the entries of files that have gone, since those tell which reads lack something.
package coldindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// Index is safe for concurrent use.
type Index struct {
	Store coldstore.Store
	// Folder is where the index is kept. If the folder cannot be written, reads are only slower.
	Folder string

	partitions sync.Map // by a partition's folder
}

// Partition is what a partition had in the store at one moment. Readers must not change it.
type Partition struct {
	Index int32
	// Files is in the order of their numbers, and Absent has the numbers below Next that have no file.
	Files  []*Entry
	Absent []Absence
	// Unreadable has those of the files whose footers could never be read.
	Unreadable []*Entry
	// Next is the number that the next file gets.
	Next int64
	// Series lists every series in the files, and perhaps some whose files were deleted.
	Series []SeriesName
	// Progress comes from the last file that could be read, with the sample numbers of all the files.
	Progress coldfile.Progress

	// groups has the extent of each full group of Files, in order.
	groups []block.Extent
}

// Absence is a range of files that were written and are now missing.
type Absence struct {
	Numbers sequence.Range
	// Extent is where the files' samples lay. It is a guess if the files were never indexed.
	Extent block.Extent
	entry  *Entry
}

// Indexed reports whether the missing file was ever indexed, so that its extent is known.
func (a *Absence) Indexed() bool { return a.entry != nil }

// Indexed returns the entry of every file that was ever indexed, in order, whether or not it is still there.
func (p *Partition) Indexed() []*Entry {
	entries := slices.Clone(p.Files)
	for _, absence := range p.Absent {
		if absence.entry != nil {
			entries = append(entries, absence.entry)
		}
	}
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.Number, b.Number) })
	return entries
}

// Last returns the entry of the last file that is there, or nil.
func (p *Partition) Last() *Entry {
	if len(p.Files) == 0 {
		return nil
	}
	return p.Files[len(p.Files)-1]
}

func (x *Index) of(topic string, partition int32) *partitionIndex {
	ref := coldfile.Ref{Topic: topic, Partition: partition}
	found, known := x.partitions.Load(ref.Folder())
	if !known {
		found, _ = x.partitions.LoadOrStore(ref.Folder(), newPartitionIndex(x.Store, ref, filepath.Join(x.Folder, filepath.FromSlash(ref.Folder())+".index")))
	}
	return found.(*partitionIndex)
}

// Current returns a partition as the store has it now. Unless it is told to relist, it looks only for files that follow those that it knows.
func (x *Index) Current(ctx context.Context, topic string, partition int32, relist bool) (Partition, error) {
	return x.of(topic, partition).with(ctx, func(p *partitionIndex) error { return p.update(ctx, relist) })
}

// Remembered returns a partition as it was last indexed, and asks the store nothing.
func (x *Index) Remembered(ctx context.Context, topic string, partition int32) (Partition, error) {
	return x.of(topic, partition).with(ctx, func(*partitionIndex) error { return nil })
}

// Forget drops the index of a partition, for use when another store is adopted.
func (x *Index) Forget(ctx context.Context, topic string, partition int32) error {
	_, err := x.of(topic, partition).with(ctx, func(p *partitionIndex) error {
		p.forget()
		return nil
	})
	return err
}

// Indexed returns the partitions that have an index on disk, whatever its version.
func (x *Index) Indexed() (partitions []coldfile.Ref) {
	paths, _ := filepath.Glob(filepath.Join(x.Folder, "*", "p*.index")) // the pattern is valid
	for _, path := range paths {
		ref := coldfile.Ref{Topic: filepath.Base(filepath.Dir(path))}
		if _, err := fmt.Sscanf(filepath.Base(path), "p%d.index", &ref.Partition); err == nil {
			partitions = append(partitions, ref)
		}
	}
	return partitions
}

// Close frees the index's files. The index must not be in use.
func (x *Index) Close() (err error) {
	for _, each := range x.partitions.Range {
		err = errors.Join(err, each.(*partitionIndex).journal.close())
	}
	return err
}

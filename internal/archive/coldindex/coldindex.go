// Package coldindex is the index of the cold store: which file has which series, times and shots.
//
// It is a copy of the files' footers on local disk. It is made on first use, and again whenever it is lost or wrong.
// It also keeps the entries of files that have gone, since those tell which reads lack something.
// Only a few bytes of each file stay in memory.
package coldindex

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// Index is safe for concurrent use.
type Index struct {
	Store coldstore.Store
	// Folder is where the index is kept. If the folder cannot be written, reads are only slower.
	Folder  string
	Scratch *scratch.Space
	// Retired, if set, returns the numbers of a topic's files that were deleted on purpose, by folder.
	Retired func(topic string) sequence.Set

	partitions sync.Map // by a partition's folder
}

// Partition is what a partition had in the store at one moment. Readers must not change it.
type Partition struct {
	Index int32
	// Version is another number whenever anything about the files is different.
	Version int64
	// Absent has the numbers below Next that have no file.
	Absent []Absence
	// Unreadable has those of the files whose footers could never be read.
	Unreadable []*Entry
	// Next is the number that the next file gets.
	Next int64
	// Progress comes from the last file that could be read, with the sample numbers of all the files.
	Progress coldfile.Progress

	shelf
	// known has every file that was ever indexed, and files those that are there. Both are in the order of their numbers.
	known, files []file
	last         *Entry
	// groups has the extent of each full group of files, and openGroup that of the rest. They have so many bursts.
	groups    []block.Extent
	openGroup block.Extent
	bursts    int
	series    scratch.View
}

// Absence is a range of files that were written and are now missing.
type Absence struct {
	Numbers sequence.Range
	// Extent is where the files' samples lay. It is a guess unless the files were ever Indexed.
	Extent  block.Extent
	Indexed bool
}

func (x *Index) of(topic string, partition int32) *partitionIndex {
	ref := coldfile.Ref{Topic: topic, Partition: partition}
	found, known := x.partitions.Load(ref.Folder())
	if !known {
		found, _ = x.partitions.LoadOrStore(ref.Folder(), newPartitionIndex(x, ref, filepath.Join(x.Folder, filepath.FromSlash(ref.Folder())+".index")))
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

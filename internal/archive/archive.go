// Package archive is the one owner of the cold store's rules: which store is a daemon's, how far each
// partition has come in it, and what the next file is. Tiering, reads and retention all ask here.
//
// A store that is empty, another one, or behind what the daemon has seen counts as away, like one that does not answer.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// ErrAway means that the store does not answer, or is not the archive that it should be.
var ErrAway = errors.New("the cold store is away")

// ErrConflict means that another writer committed the next file first.
var ErrConflict = coldstore.ErrExists

// Options configures an archive.
type Options struct {
	Store coldstore.Store
	// IndexFolder holds a copy of the footers.
	IndexFolder string
	// Scratch, if set, is where the index puts what memory has no room for.
	Scratch *scratch.Space
	// Memory is the folder that records which archive this is and how far it has come. Without it, any store is accepted.
	Memory jsonfile.Folder
	// Writes is set for a daemon that tiers, and so may give the store its id.
	Writes bool
	// Retired, if set, returns the numbers of a topic's files that were deleted on purpose, by folder.
	Retired func(topic string) sequence.Set
	// Observe, if set, is called with every snapshot that the store gave.
	Observe func(*Snapshot)
}

// Archive is safe for concurrent use.
type Archive struct {
	Options
	index  *coldindex.Index
	memory *memory

	mu     sync.Mutex
	away   error
	latest map[string]*Snapshot
	// verified is set once every remembered last file has been found in the store since it was last away.
	verified bool
	// era counts the times that the store was away or was adopted, after which it may hold something else.
	era atomic.Int64
}

// Open returns an archive without contacting the store. The caller must Close the archive.
func Open(options Options) (*Archive, error) {
	remembered, err := loadMemory(options.Memory)
	index := &coldindex.Index{Store: options.Store, Folder: options.IndexFolder, Scratch: cmp.Or(options.Scratch, &scratch.Space{}), Retired: options.Retired}
	return &Archive{Options: options, index: index, memory: remembered, latest: map[string]*Snapshot{}}, err
}

// Close frees the index's files.
func (a *Archive) Close() error { return a.index.Close() }

// Snapshot is the files of one topic at one moment. Readers must not change it.
type Snapshot struct {
	Topic      string
	Partitions []coldindex.Partition
	// Away is why the store could not be asked. If Remembered is set, Partitions then has the files last seen there.
	Away       error
	Remembered bool
}

// Partition returns the partition with that index, or an empty one if it has no files.
func (s *Snapshot) Partition(index int32) *coldindex.Partition {
	for i := range s.Partitions {
		if s.Partitions[i].Index == index {
			return &s.Partitions[i]
		}
	}
	return &coldindex.Partition{Index: index}
}

// Progress returns the progress of each partition, by index.
func (s *Snapshot) Progress() map[int32]coldfile.Progress {
	progress := map[int32]coldfile.Progress{}
	for i := range s.Partitions {
		progress[s.Partitions[i].Index] = s.Partitions[i].Progress
	}
	return progress
}

// Snapshot returns a topic's files. Unless it is told to relist, it may miss that an old file is gone.
func (a *Archive) Snapshot(ctx context.Context, topic string, relist bool) *Snapshot {
	snapshot := &Snapshot{Topic: topic}
	if snapshot.Away = a.Check(ctx); snapshot.Away == nil {
		snapshot.Away = a.noteAway(ctx, a.look(ctx, snapshot, relist))
	}
	if snapshot.Away != nil {
		a.recall(ctx, snapshot)
		return snapshot
	}
	a.mu.Lock()
	a.latest[topic] = snapshot
	a.mu.Unlock()
	if a.Observe != nil {
		a.Observe(snapshot)
	}
	return snapshot
}

func (a *Archive) look(ctx context.Context, snapshot *Snapshot, relist bool) error {
	ends := a.memory.ends(snapshot.Topic)
	indexes, err := coldfile.Partitions(ctx, a.Store, snapshot.Topic)
	if err != nil {
		return err
	}
	for _, index := range indexes {
		partition, err := a.index.Current(ctx, snapshot.Topic, index, relist)
		if err != nil {
			return err
		}
		snapshot.Partitions = append(snapshot.Partitions, partition)
	}
	for index, end := range ends.Partitions {
		if err := end.reachedBy(snapshot.Partition(index)); err != nil {
			return err
		}
	}
	return a.memory.advance(snapshot)
}

// recall fills a snapshot from the index alone, which tells a read whether it needs the store at all.
func (a *Archive) recall(ctx context.Context, snapshot *Snapshot) {
	ends := a.memory.ends(snapshot.Topic)
	snapshot.Partitions, snapshot.Remembered = nil, ends.Seen
	for _, index := range slices.Sorted(maps.Keys(ends.Partitions)) {
		partition, err := a.index.Remembered(ctx, snapshot.Topic, index)
		if err != nil || ends.Partitions[index].reachedBy(&partition) != nil {
			snapshot.Partitions, snapshot.Remembered = nil, false
			return
		}
		snapshot.Partitions = append(snapshot.Partitions, partition)
	}
}

// Latest returns the last snapshot that the store gave of a topic, or nil.
func (a *Archive) Latest(topic string) *Snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.latest[topic]
}

// NewUpload starts a file, but leaves no trace in a store that is away.
func (a *Archive) NewUpload(ctx context.Context) (coldstore.Upload, error) {
	if err := a.Check(ctx); err != nil {
		return nil, err
	}
	return a.Store.NewUpload()
}

// Commit makes an upload the next file of a partition, or returns ErrConflict if another writer was quicker.
func (a *Archive) Commit(ctx context.Context, topic string, base *coldindex.Partition, upload coldstore.Upload) error {
	if err := a.checkWritable(ctx); err != nil {
		return err
	}
	if last := base.Last(); last != nil { // a store that was swapped for an older copy since the snapshot lacks it
		if _, err := a.Store.Size(ctx, last.Name()); errors.Is(err, fs.ErrNotExist) {
			return a.noteAway(ctx, behind(last.Name()))
		}
	}
	if err := upload.Commit(ctx, coldfile.Ref{Topic: topic, Partition: base.Index, Number: base.Next}.Name()); err != nil {
		return err
	}
	return a.Snapshot(ctx, topic, false).Away
}

// Put writes a small file that is no part of a partition.
func (a *Archive) Put(ctx context.Context, name string, content []byte) error {
	if err := a.checkWritable(ctx); err != nil {
		return err
	}
	return coldstore.Put(ctx, a.Store, name, content)
}

// Shots returns every announcement of a machine that has been tiered, and an error if there may be more.
func (a *Archive) Shots(ctx context.Context, machine string) (shots []shot.Shot, err error) {
	snapshot := a.Snapshot(ctx, topology.ShotsName(machine), false)
	if !snapshot.Remembered {
		err = snapshot.Away
	}
	for _, partition := range snapshot.Partitions {
		for file := range partition.Touching(coldindex.Anything) {
			shots, err = append(shots, file.Announced...), errors.Join(err, file.Unreadable)
		}
	}
	if err != nil {
		return shots, fmt.Errorf("the older shots of %s are not known: %w", machine, err)
	}
	return shots, nil
}

// Bursts returns the evidence of every burst that the topic's files have, or had.
func (s *Snapshot) Bursts() (bursts []block.BurstExtent) {
	for _, partition := range s.Partitions {
		bursts = partition.AppendBursts(bursts)
		for _, absence := range partition.Absent {
			bursts = append(bursts, absence.Extent.Bursts...)
		}
		for _, gap := range partition.Progress.Gaps {
			bursts = append(bursts, gap.Where().Bursts...)
		}
	}
	return bursts
}

package coldindex

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const (
	// Only a listing shows that old files were deleted, so there is one after this many new ones.
	listEvery = 1000
	// Footers are fetched a few at a time, and then saved, so that an interrupted rebuild keeps its progress.
	fetchers    = 8
	neverListed = -1
)

// partitionIndex keeps one partition current.
type partitionIndex struct {
	turn chan struct{} // guards the rest, and can be given up on
	Partition
	store   coldstore.Store
	space   *scratch.Space
	retired func(topic string) sequence.Set
	hold    *memory.Hold
	journal journal
	loaded  bool

	knownSeries *scratch.Map
	seriesCount int
	// disordered is set once a file has been learned that does not simply follow the others, until they are arranged.
	disordered bool
	// published is the Version that the series and the hold were last brought up to.
	published int64
	// progressOf is the number of the file that Progress is from.
	progressOf int64
	// unlisted counts the files since the last listing.
	unlisted int
	stale    atomic.Bool
}

func newPartitionIndex(x *Index, ref coldfile.Ref, path string) *partitionIndex {
	p := &partitionIndex{turn: make(chan struct{}, 1), store: x.Store, space: x.Scratch, retired: x.Retired, hold: x.Scratch.Budget.Lasting(memory.Index), journal: journal{path: path}}
	p.ref = ref
	p.reset()
	return p
}

func (p *partitionIndex) reset() {
	p.Partition = Partition{Index: p.ref.Partition, Version: versions.Add(1), shelf: shelf{ref: p.ref, stale: &p.stale}}
	p.knownSeries, p.seriesCount, p.disordered = p.space.NewMap(memory.Index), 0, false
	p.progressOf, p.unlisted = -1, neverListed
	p.stale.Store(false)
}

func (p *partitionIndex) forget() {
	p.journal.discard()
	p.reset()
}

// with runs work on the loaded index, and returns the partition as that leaves it.
func (p *partitionIndex) with(ctx context.Context, work func(*partitionIndex) error) (Partition, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return Partition{}, context.Cause(ctx)
	}
	if !p.loaded {
		p.load()
	}
	err := work(p)
	p.publish()
	return p.Partition, err
}

// load takes every file of the journal to be there, until a listing says otherwise.
func (p *partitionIndex) load() {
	p.Progress.Seen, p.Progress.Proofs = sequence.Set{}, record.Proofs{}
	mostSeries := 0
	p.journal.load(p.ref, func(s *summary) {
		mostSeries = max(mostSeries, s.AllSeries)
		p.learnSeries(s)
		if known := p.indexed(s.Number); known == nil || known.Sum != s.Sum { // two processes may have added it
			p.learn(s)
		}
	})
	if p.loaded = true; p.seriesCount < mostSeries {
		p.forget()
	} else if p.disordered {
		p.arrange(func(int64) bool { return true })
	}
}

func (p *partitionIndex) update(ctx context.Context, relist bool) (err error) {
	if p.stale.Load() || p.knownSeries.Err() != nil {
		p.forget()
	}
	if last := p.Last(); !relist && p.unlisted != neverListed && p.unlisted < listEvery && last != nil && last.Unreadable == nil {
		err = p.extend(ctx)
	} else {
		err = p.relist(ctx)
	}
	if errors.Is(err, ErrChanged) {
		p.forget()
	}
	if errors.Is(err, ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		return p.relist(ctx)
	}
	return err
}

// extend indexes new files by asking for each next number. Unlike a listing, its cost does not grow with the number of
// files.
func (p *partitionIndex) extend(ctx context.Context) error {
	for {
		next := p.ref
		next.Number = p.Next
		var err error
		if next.Size, err = p.store.Size(ctx, next.Name()); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if err := p.fetch(ctx, []coldfile.Ref{next}); err != nil {
			return err
		}
		p.unlisted++
	}
}

func (p *partitionIndex) relist(ctx context.Context) error {
	refs, err := coldfile.List(ctx, p.store, p.ref.Topic, p.Index, 0)
	if err != nil {
		return err
	}
	var unknown []coldfile.Ref
	for _, ref := range refs {
		if at, found := p.search(ref.Number); !found || p.known[at].size != ref.Size || p.known[at].held != nil && p.known[at].held.Unreadable != nil {
			unknown = append(unknown, ref)
		}
	}
	p.unlisted = neverListed
	for step := range slices.Chunk(unknown, fetchers) {
		if err = p.fetch(ctx, step); err != nil {
			break
		}
	}
	if p.disordered || !slices.EqualFunc(p.files, refs, func(f file, ref coldfile.Ref) bool { return f.number == ref.Number }) {
		p.arrange(func(number int64) bool {
			_, listed := slices.BinarySearchFunc(refs, number, func(ref coldfile.Ref, number int64) int { return cmp.Compare(ref.Number, number) })
			return listed
		})
	}
	if err == nil {
		p.unlisted = 0
	}
	return err
}

func (p *partitionIndex) fetch(ctx context.Context, refs []coldfile.Ref) error {
	summaries := make([]*summary, len(refs))
	fetching, ctx := errgroup.WithContext(ctx)
	for i, ref := range refs {
		fetching.Go(func() (err error) {
			summaries[i], err = summarise(ctx, p.store, ref)
			return err
		})
	}
	if err := fetching.Wait(); err != nil {
		return err
	}
	var fresh []*summary
	for _, s := range summaries {
		switch known := p.indexed(s.Number); {
		case known == nil || known.Unreadable != nil:
			fresh = append(fresh, s)
		case s.Unreadable == nil && s.Sum != known.Sum:
			return ErrChanged
		} // otherwise it was damaged after it was indexed, and its old entry tells which reads need it
	}
	if len(fresh) > 0 {
		p.Progress.Seen, p.Progress.Proofs = p.Progress.Seen.Clone(), p.Progress.Proofs.Clone()
	}
	for _, s := range fresh {
		if p.learnSeries(s); s.Unreadable == nil {
			s.AllSeries = p.seriesCount
			p.journal.add(s)
		}
		p.learn(s)
	}
	return nil
}

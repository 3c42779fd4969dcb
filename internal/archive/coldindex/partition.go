package coldindex

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

const (
	// Only a listing shows that old files were deleted, so there is one after this many new ones.
	listEvery = 1000
	// Footers are fetched a few at a time, and saved in steps, so that an interrupted rebuild keeps its progress.
	fetchers, fetchStep = 8, 64
	neverListed         = -1
)

// partitionIndex keeps one partition current.
type partitionIndex struct {
	turn chan struct{} // guards the rest, and can be given up on
	Partition
	store   coldstore.Store
	ref     coldfile.Ref
	journal journal
	loaded  bool

	// entries has every file that was ever indexed, by number, whether or not it is still there.
	entries     map[int64]*Entry
	knownSeries map[SeriesName]bool
	// progressOf is the number of the file that Progress is from.
	progressOf int64
	// unlisted counts the files since the last listing.
	unlisted int
	stale    atomic.Bool
}

func newPartitionIndex(store coldstore.Store, ref coldfile.Ref, path string) *partitionIndex {
	p := &partitionIndex{turn: make(chan struct{}, 1), store: store, ref: ref, journal: journal{path: path}}
	p.reset()
	return p
}

func (p *partitionIndex) reset() {
	p.Partition, p.entries, p.knownSeries = Partition{Index: p.ref.Partition}, map[int64]*Entry{}, map[SeriesName]bool{}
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
		p.learn(p.journal.load(p.ref))
		p.arrange(slices.Sorted(maps.Keys(p.entries)))
		p.loaded = true
	}
	err := work(p)
	return p.Partition, err
}

func (p *partitionIndex) update(ctx context.Context, relist bool) (err error) {
	if p.stale.Load() {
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

// learn takes in new files. The partitions that readers already have stay as they are.
func (p *partitionIndex) learn(summaries []*summary) {
	if len(summaries) == 0 {
		return
	}
	seen := p.Progress.Seen.Clone()
	for _, s := range summaries {
		before := len(p.Series)
		for _, name := range s.NewSeries {
			if !p.knownSeries[name] {
				p.knownSeries[name], p.Series = true, append(p.Series, name)
			}
		}
		s.NewSeries, s.stale, p.entries[s.Number] = p.Series[before:], &p.stale, s.Entry
		p.Next = max(p.Next, s.Number+1)
		if seen.Include(s.Seen); s.Unreadable == nil && s.Number >= p.progressOf {
			p.Progress, p.progressOf = s.Progress, s.Number
		}
	}
	p.Progress.Seen = seen
}

// arrange sets Files and Absent from the numbers of the files that are there, in order.
func (p *partitionIndex) arrange(present []int64) {
	p.Files, p.Absent, p.Unreadable, p.groups = nil, nil, nil, nil
	next := int64(0)
	for _, number := range present {
		p.addAbsent(next, number)
		p.addFile(number)
		next = number + 1
	}
	p.addAbsent(next, p.Next)
}

func (p *partitionIndex) addFile(number int64) {
	entry := p.entries[number]
	if p.Files = append(p.Files, entry); entry.Unreadable != nil {
		p.Unreadable = append(p.Unreadable, entry)
	}
	if len(p.Files)%groupSize == 0 {
		p.groups = append(p.groups, extentOf(p.Files[len(p.Files)-groupSize:]))
	}
}

func (p *partitionIndex) addAbsent(from, to int64) {
	for number := from; number < to; number++ {
		absence := Absence{Numbers: sequence.Range{From: uint64(number), To: uint64(number + 1)}}
		if entry := p.entries[number]; entry != nil {
			absence.Extent, absence.entry = entry.Extent, entry
			p.Absent = append(p.Absent, absence)
			continue
		}
		for number+1 < to && p.entries[number+1] == nil {
			number++
		}
		absence.Numbers.To, absence.Extent = uint64(number+1), p.guessExtent(absence.Numbers.From == 0, number+1)
		p.Absent = append(p.Absent, absence)
	}
}

// guessExtent is for files that were never indexed. Late samples can be in any file, so one that is missing between
// others may have held anything. The oldest files are deleted for their age, and are taken to end where the next begins.
func (p *partitionIndex) guessExtent(oldest bool, following int64) block.Extent {
	extent := block.Everything()
	for ; oldest && p.entries[following] != nil; following++ {
		if next := p.entries[following].Extent.Overall(); next.Set && next.First > math.MinInt64 {
			return block.Anywhere(math.MinInt64, next.First-1)
		}
	}
	return extent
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
		p.addFile(next.Number)
		p.unlisted++
	}
}

func (p *partitionIndex) relist(ctx context.Context) error {
	refs, err := coldfile.List(ctx, p.store, p.ref.Topic, p.Index, 0)
	if err != nil {
		return err
	}
	var present []int64
	var unknown []coldfile.Ref
	for _, ref := range refs {
		if entry := p.entries[ref.Number]; entry == nil || entry.Ref != ref || entry.Unreadable != nil {
			unknown = append(unknown, ref)
		}
		present = append(present, ref.Number)
	}
	p.unlisted = neverListed
	for step := range slices.Chunk(unknown, fetchStep) {
		if err = p.fetch(ctx, step); err != nil {
			break
		}
	}
	if p.arrange(slices.DeleteFunc(present, func(number int64) bool { return p.entries[number] == nil })); err == nil {
		p.unlisted = 0
	}
	return err
}

func (p *partitionIndex) fetch(ctx context.Context, refs []coldfile.Ref) error {
	summaries := make([]*summary, len(refs))
	fetching, ctx := errgroup.WithContext(ctx)
	fetching.SetLimit(fetchers)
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
		switch known := p.entries[s.Number]; {
		case known == nil || known.Unreadable != nil:
			fresh = append(fresh, s)
		case s.Unreadable == nil && s.Sum != known.Sum:
			return ErrChanged
		} // otherwise it was damaged after it was indexed, and its old entry tells which reads need it
	}
	p.learn(fresh)
	for _, s := range fresh {
		if s.Unreadable == nil {
			p.journal.add(s)
		}
	}
	return nil
}

// Package coldindex is the index of the cold store: which file has which series, times and shots.
//
// It is a copy of the files' footers on local disk. It is made on first use, and again whenever it is lost or wrong.
package coldindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// Only a listing shows that old files were deleted, so there is one after this many new ones.
	listEvery = 1000
	// Footers are fetched a few at a time, and saved in steps, so that a rebuild that is broken off has got somewhere.
	fetchers, fetchStep = 8, 64
)

// ErrAway means that the store could not be listed.
var ErrAway = errors.New("the cold store is away")

// Catalog is safe for concurrent use.
type Catalog struct {
	Store coldstore.Store
	// Folder is where the index is kept. If it cannot be, reads are only slower.
	Folder string

	shelves sync.Map // by a partition's folder
}

// Partition is what a partition had in the store at one moment.
type Partition struct {
	Index int32
	// Files is in the order of their numbers.
	Files []*Entry
	// Series has all that the files have, and perhaps some that were deleted.
	Series []SeriesName
	// Progress is that of the last file.
	Progress coldfile.Progress
}

// shelf keeps one partition current.
type shelf struct {
	turn chan struct{} // guards the rest, and can be given up on
	Partition
	store   coldstore.Store
	ref     coldfile.Ref
	journal journal
	known   map[SeriesName]bool
	// unlisted counts the files since the last listing, or is -1 before the first.
	unlisted int
	// progressOf is the file that Progress is from.
	progressOf *Entry
	spoiled    atomic.Bool
}

// Partitions returns each that has files. Unless it is thorough, it looks only for files that follow those that it knows.
func (c *Catalog) Partitions(ctx context.Context, topic string, thorough bool) (partitions []Partition, err error) {
	indexes, err := coldfile.Partitions(ctx, c.Store, topic)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAway, err)
	}
	for _, index := range indexes {
		ref := coldfile.Ref{Topic: topic, Partition: index}
		found, _ := c.shelves.LoadOrStore(ref.Folder(), &shelf{
			turn: make(chan struct{}, 1), Partition: Partition{Index: index}, store: c.Store, ref: ref, known: map[SeriesName]bool{}, unlisted: -1,
			journal: journal{path: filepath.Join(c.Folder, filepath.FromSlash(ref.Folder())+".index")},
		})
		partition, err := found.(*shelf).current(ctx, thorough)
		if err != nil {
			return nil, err
		}
		partitions = append(partitions, partition)
	}
	return partitions, nil
}

// Shots returns every announcement of a machine that has been tiered.
func (c *Catalog) Shots(ctx context.Context, machine string) (shots []shot.Shot, err error) {
	partitions, err := c.Partitions(ctx, topology.ShotsName(machine), false)
	for _, partition := range partitions {
		for _, file := range partition.Files {
			shots = append(shots, file.Announced...)
		}
	}
	return shots, err
}

// Topic returns one as its latest files show it, for a reader that has no config.
func (c *Catalog) Topic(ctx context.Context, name string) (*topology.Topic, error) {
	entries, err := c.Store.List(ctx, "", "")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if entry.Folder && !strings.HasPrefix(entry.Name, ".") {
			names = append(names, entry.Name)
		}
	}
	if !slices.Contains(names, name) {
		return nil, fmt.Errorf("the archive has no topic %.256q%s", name, suggest.Hint(name, names))
	}
	partitions, err := c.Partitions(ctx, name, false)
	for _, partition := range partitions {
		if len(partition.Files) > 0 {
			schema, _, err := partition.Files[len(partition.Files)-1].Contents(ctx, c.Store)
			return &topology.Topic{Name: name, Class: topology.Measurement, Schema: *cmp.Or(schema, &topology.Schema{}), TierAfter: 1}, err
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("the archive has no samples of %s", name))
}

// Close frees the index's files. The catalog must not be in use.
func (c *Catalog) Close() (err error) {
	for _, each := range c.shelves.Range {
		err = errors.Join(err, each.(*shelf).journal.close())
	}
	return err
}

func (s *shelf) current(ctx context.Context, thorough bool) (Partition, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Partition{}, context.Cause(ctx)
	}
	if s.unlisted < 0 && s.Files == nil {
		s.adopt(s.journal.load(s.ref))
	} else if s.spoiled.Load() {
		s.forget()
	}
	err := s.refresh(ctx, thorough || s.unlisted < 0 || s.unlisted > listEvery)
	if errors.Is(err, ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		s.forget()
		err = s.refresh(ctx, true)
	}
	return s.Partition, err
}

func (s *shelf) forget() {
	s.journal.discard()
	s.spoiled.Store(false)
	s.Partition, s.known, s.progressOf = Partition{Index: s.Index}, map[SeriesName]bool{}, nil
}

// adopt takes entries in any order. Earlier snapshots stay as they are.
func (s *shelf) adopt(entries []*Entry) {
	byNumber := make(map[int64]*Entry, len(entries))
	for _, entry := range entries {
		byNumber[entry.Number] = entry
		if !entry.shelved() {
			s.learn(entry.NewSeries)
			entry.NewSeries, entry.spoiled = nil, &s.spoiled
		}
	}
	s.Files = nil
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		s.Files = append(s.Files, byNumber[number])
	}
}

// learn returns those of the names that are new.
func (s *shelf) learn(names []SeriesName) []SeriesName {
	before := len(s.Series)
	for _, name := range names {
		if !s.known[name] {
			s.known[name], s.Series = true, append(s.Series, name)
		}
	}
	return s.Series[before:]
}

func (s *shelf) refresh(ctx context.Context, thorough bool) (err error) {
	if thorough || len(s.Files) == 0 {
		err = s.reconcile(ctx)
	}
	if err == nil && len(s.Files) > 0 {
		err = s.extend(ctx)
	}
	if err != nil || len(s.Files) == 0 {
		s.Progress, s.progressOf = coldfile.Progress{}, nil
		return err
	}
	if last := s.Files[len(s.Files)-1]; last != s.progressOf || thorough {
		file, err := last.Open(ctx, s.store)
		if err != nil {
			return err
		}
		defer file.Close()
		if s.Progress, err = file.Progress(); err != nil {
			return err
		}
		s.progressOf = last
	}
	return nil
}

// extend costs the same however many files there are.
func (s *shelf) extend(ctx context.Context) error {
	for {
		next := s.Files[len(s.Files)-1].Ref
		next.Number++
		var err error
		if next.Size, err = s.store.Size(ctx, next.Name()); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		added, err := s.fetch(ctx, []coldfile.Ref{next})
		if s.Files, s.unlisted = append(s.Files, added...), s.unlisted+1; err != nil {
			return err
		}
	}
}

func (s *shelf) reconcile(ctx context.Context) error {
	refs, err := coldfile.List(ctx, s.store, s.ref.Topic, s.Index, 0)
	if err != nil {
		return err
	}
	if s.journal.lines > 2*len(refs)+listEvery {
		s.forget()
	}
	indexed := make(map[coldfile.Ref]*Entry, len(s.Files))
	for _, entry := range s.Files {
		indexed[entry.Ref] = entry
	}
	var kept []*Entry
	lacking := slices.DeleteFunc(refs, func(ref coldfile.Ref) bool {
		if entry := indexed[ref]; entry != nil {
			kept = append(kept, entry)
		}
		return indexed[ref] != nil
	})
	s.unlisted = -1
	defer func() { s.adopt(kept) }()
	for step := range slices.Chunk(lacking, fetchStep) {
		added, err := s.fetch(ctx, step)
		if kept = append(kept, added...); err != nil {
			return err
		}
	}
	s.unlisted = 0
	return nil
}

func (s *shelf) fetch(ctx context.Context, refs []coldfile.Ref) ([]*Entry, error) {
	entries, contents := make([]*Entry, len(refs)), make([]coldfile.Contents, len(refs))
	fetching, ctx := errgroup.WithContext(ctx)
	fetching.SetLimit(fetchers)
	for i, ref := range refs {
		fetching.Go(func() (err error) {
			if entries[i], contents[i], err = summarise(ctx, s.store, ref); err == nil {
				return nil
			}
			// What a file had before it was damaged tells which reads need it, and only those fail.
			at, known := slices.BinarySearchFunc(s.Files, ref.Number, func(e *Entry, n int64) int { return cmp.Compare(e.Number, n) })
			if !known {
				return err
			}
			entries[i] = s.Files[at]
			return nil
		})
	}
	if err := fetching.Wait(); err != nil {
		return nil, err
	}
	for i, entry := range entries {
		if !entry.shelved() {
			entry.NewSeries = s.learn(entry.NewSeries)
			s.journal.add(entry, contents[i])
			entry.NewSeries, entry.spoiled = nil, &s.spoiled
		}
	}
	return entries, nil
}

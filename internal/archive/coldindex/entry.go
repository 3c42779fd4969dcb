package coldindex

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// SeriesName tells the series of a topic apart, whatever the order of its labels was at the time.
type SeriesName string

const separator = "\x00"

// NameOf returns the name of a series.
func NameOf(schema *topology.Schema, series *block.Series) SeriesName {
	parts := []string{series.Key}
	for i, label := range series.Labels {
		if label != "" {
			parts = append(parts, schema.Labels[i]+"="+label)
		}
	}
	slices.Sort(parts[1:])
	return SeriesName(strings.Join(parts, separator))
}

// Key returns the series' key.
func (n SeriesName) Key() string {
	key, _, _ := strings.Cut(string(n), separator)
	return key
}

// Label returns the value of a label, or "".
func (n SeriesName) Label(name string) string {
	_, rest, _ := strings.Cut(string(n), separator+name+"=")
	value, _, _ := strings.Cut(rest, separator)
	return value
}

// Entry is the index's record of one file. It does not change once readers have it.
type Entry struct {
	coldfile.Ref
	// Sum is the checksum in its footer.
	Sum string `json:"sum"`
	// Extent is where its samples lie.
	Extent block.Extent `json:"extent"`
	// Seen is the numbers that its footer lists.
	Seen sequence.Set `json:"seen,omitempty"`
	// Announced is the rows of a file of shots.
	Announced []shot.Shot `json:"announced,omitempty"`
	// Unreadable is set for a file whose footer could never be read, so that it may hold anything.
	Unreadable error `json:"-"`

	line line
	// stale points to the partition's flag. Setting it makes the partition be indexed again.
	stale *atomic.Bool
}

// summary is an entry plus the details that only its partition's index needs.
type summary struct {
	*Entry
	Progress  coldfile.Progress `json:"progress"`
	NewSeries []SeriesName      `json:"new_series,omitempty"`
	contents  coldfile.Contents
}

// ErrChanged means that a file is not the one that was indexed. The next look mends the index.
var ErrChanged = errors.New("it was replaced since it was indexed")

// Open opens the file. The caller must Close it.
func (e *Entry) Open(ctx context.Context, store coldstore.Store) (*coldfile.File, error) {
	if e.Unreadable != nil {
		return nil, e.Unreadable
	}
	file, err := coldfile.Open(ctx, store, e.Ref)
	if err == nil && file.Sum() != e.Sum {
		file.Close()
		e.stale.Store(true)
		return nil, fmt.Errorf("cold file %s: %w", e.Name(), ErrChanged)
	}
	return file, err
}

// Contents returns the file's schema and runs, from the index if that has them.
func (e *Entry) Contents(ctx context.Context, store coldstore.Store) (*topology.Schema, []coldfile.Run, error) {
	contents, found := e.line.contents()
	if !found {
		file, err := e.Open(ctx, store)
		if err != nil {
			return nil, nil, err
		}
		defer file.Close()
		contents = file.Contents()
	}
	return contents.Parse()
}

// summarise reads a file's footer, and fails only if the store does. A damaged or newer file gets an entry marked
// Unreadable.
func summarise(ctx context.Context, store coldstore.Store, ref coldfile.Ref) (*summary, error) {
	s, err := readSummary(ctx, store, ref)
	if errors.Is(err, coldfile.ErrDamaged) || errors.Is(err, formatversion.ErrNewer) {
		return &summary{Entry: &Entry{Ref: ref, Extent: block.Everything(), Unreadable: err}}, nil
	}
	return s, err
}

func readSummary(ctx context.Context, store coldstore.Store, ref coldfile.Ref) (*summary, error) {
	file, err := coldfile.Open(ctx, store, ref)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// The checksum is a substring of the footer, so the clone lets the footer be freed.
	s := &summary{Entry: &Entry{Ref: file.Ref, Sum: strings.Clone(file.Sum())}, contents: file.Contents()}
	if s.Progress, err = file.Progress(); err != nil {
		return nil, err
	}
	s.Seen, s.Progress.Seen = s.Progress.Seen, nil
	runs, err := file.Runs()
	for _, run := range runs {
		s.Extent.Add(file.Schema, &run.Series, run.First, run.Last)
		s.NewSeries = append(s.NewSeries, NameOf(file.Schema, &run.Series))
	}
	if machine, _, _ := strings.Cut(ref.Topic, "."); err == nil && ref.Topic == topology.ShotsName(machine) {
		err = file.Each(func(b *block.Block) error {
			s.Announced = append(s.Announced, shot.FromHistory(b)...)
			return nil
		})
	}
	return s, err
}

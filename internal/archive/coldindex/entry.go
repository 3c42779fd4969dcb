package coldindex

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block"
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

// Label returns the value of one, or "".
func (n SeriesName) Label(name string) string {
	_, rest, _ := strings.Cut(string(n), separator+name+"=")
	value, _, _ := strings.Cut(rest, separator)
	return value
}

// Entry is what is held in memory of one file.
type Entry struct {
	coldfile.Ref
	// Sum is the checksum in its footer.
	Sum string `json:"sum"`
	// First and Last are the times of its samples. Without any, First is above Last.
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	// Shots has those that its samples name, or are keyed by. Other samples are found by their times.
	Shots []string `json:"shots,omitempty"`
	// Announced is the rows of a file of shots.
	Announced []shot.Shot  `json:"announced,omitempty"`
	NewSeries []SeriesName `json:"new_series,omitempty"`

	line line
	// spoiled is its partition's, and has that indexed anew.
	spoiled *atomic.Bool
}

// ErrChanged means that a file is not the one that was indexed. The next look mends the index.
var ErrChanged = errors.New("it was replaced since it was indexed")

// Open opens the file. The caller must Close it.
func (e *Entry) Open(ctx context.Context, store coldstore.Store) (*coldfile.File, error) {
	file, err := coldfile.Open(ctx, store, e.Ref)
	if err == nil && file.Sum() != e.Sum {
		file.Close()
		e.spoiled.Store(true)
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

func summarise(ctx context.Context, store coldstore.Store, ref coldfile.Ref) (e *Entry, contents coldfile.Contents, err error) {
	file, err := coldfile.Open(ctx, store, ref)
	if err != nil {
		return nil, contents, err
	}
	defer file.Close()
	runs, err := file.Runs()
	// The clone lets go of the footer, which the text is a part of.
	e = &Entry{Ref: ref, Sum: strings.Clone(file.Sum()), First: math.MaxInt64, Last: math.MinInt64}
	for _, run := range runs {
		e.First, e.Last, e.NewSeries = min(e.First, run.First), max(e.Last, run.Last), append(e.NewSeries, NameOf(file.Schema, &run.Series))
		if file.Schema.ShotKeyed() {
			e.Shots = append(e.Shots, run.Key)
		} else if run.Shot != "" && !run.ShotInferred {
			e.Shots = append(e.Shots, run.Shot)
		}
	}
	slices.Sort(e.Shots)
	e.Shots = slices.Clone(slices.Compact(e.Shots))
	if machine, _, _ := strings.Cut(ref.Topic, "."); err == nil && ref.Topic == topology.ShotsName(machine) {
		err = file.Each(func(b *block.Block) { e.Announced = append(e.Announced, shot.FromHistory(b)...) })
	}
	return e, file.Contents(), err
}

// shelved reports whether readers may have the entry, which must then not change.
func (e *Entry) shelved() bool { return e.spoiled != nil }

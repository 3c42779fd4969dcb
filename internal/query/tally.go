package query

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Tally sums up the samples that a query selects of one series.
type Tally struct {
	Name        coldindex.SeriesName
	Key         string
	Labels      map[string]string
	Unit, Feed  string
	First, Last int64
	Count       int64
	// Shot is the shot that the samples were selected for. It is set only when they are counted by feed.
	Shot string
	// Timing is block.Drifted or block.Stalled if the times of some of the samples are in doubt.
	Timing string
	// Late is set if the samples are of a burst that came after the end of its shot.
	Late bool
	// rate is the rate of the first samples. If the rate changed, surplus is how many more samples came than the first rate
	// would give.
	rate, surplus float64
	rank          rank
}

// NewTally returns an empty tally for a series.
func NewTally(schema *topology.Schema, name coldindex.SeriesName) *Tally {
	t := &Tally{Name: name, Key: name.Key(), Labels: map[string]string{}, First: math.MaxInt64, Last: math.MinInt64}
	for _, label := range schema.Labels {
		if value := name.Label(label); value != "" {
			t.Labels[label] = value
		}
	}
	return t
}

// Holes is how many samples are missing between the first and the last, judging by the series' rate.
func (t *Tally) Holes() int64 {
	return max(int64(math.Round(float64(t.Last-t.First)*t.rate/1e9+t.surplus))+1-t.Count, 0)
}

type tallyKey struct {
	name             coldindex.SeriesName
	unit, feed, shot string
}

type tallies struct {
	byFeed bool
	found  map[tallyKey]*Tally
}

// Tally counts samples instead of reading them. A series gets one tally for each of its units, and with byFeed also for each
// of its feeds and shots.
func (e *Engine) Tally(ctx context.Context, q Query, byFeed bool) ([]*Tally, Doubts, error) {
	// Counting a whole topic opens no file, and so needs a listing to notice that one is gone.
	known := &learned{relist: len(q.Shots) == 0 && q.From == nil}
	r, err := e.plan(ctx, q, known, func(r *Result) { r.tally = &tallies{byFeed, map[tallyKey]*Tally{}} })
	if err != nil {
		return nil, Doubts{}, err
	}
	defer r.Close()
	return slices.SortedFunc(maps.Values(r.tally.found), func(a, b *Tally) int {
		return cmp.Or(a.rank.compare(b.rank), cmp.Compare(a.Name, b.Name), cmp.Compare(a.First, b.First), cmp.Compare(a.Feed, b.Feed))
	}), r.Doubts, nil
}

func (r *Result) count(p *piece) error {
	first, last, rows, err := r.measure(p)
	if rows == 0 {
		return err
	}
	key := tallyKey{name: coldindex.NameOf(p.schema, &p.series), unit: p.series.Unit}
	if r.tally.byFeed {
		key.feed, key.shot = p.series.Feed, p.window.shot
	}
	t := r.tally.found[key]
	if t == nil {
		t = NewTally(p.schema, key.name)
		t.Key, t.Unit, t.Feed, t.Shot, t.rank = p.series.Key, key.unit, key.feed, key.shot, p.rank
		if !r.Topic.ShotKeyed() && !r.tally.byFeed { // the series is counted across all the shots
			t.rank.shot = 0
		}
		r.tally.found[key] = t
	}
	t.First, t.Last, t.Count = min(t.First, first), max(t.Last, last), t.Count+int64(rows)
	t.rate, t.Timing = cmp.Or(t.rate, p.series.Rate), cmp.Or(t.Timing, p.series.Timing)
	if burst, is := block.BurstOf(&p.series); is && r.placements[shot.IDOf(&burst)].Late {
		t.Late = true
	}
	if p.series.Rate != 0 {
		t.surplus += float64(rows) * (1 - t.rate/p.series.Rate)
	}
	p.window.hasSamples = true
	return nil
}

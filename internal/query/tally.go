package query

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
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
}

// NewTally returns an empty tally for a series.
func NewTally(name coldindex.SeriesName) *Tally {
	return &Tally{Name: name, Key: name.Key(), Labels: name.Labels(), First: math.MaxInt64, Last: math.MinInt64}
}

// Holes is how many samples are missing between the first and the last, judging by the series' rate.
func (t *Tally) Holes() int64 {
	return max(int64(math.Round(float64(t.Last-t.First)*t.rate/1e9+t.surplus))+1-t.Count, 0)
}

// add counts some samples of a series.
func (t *Tally) add(series *block.Series, first, last int64, rows int) {
	t.First, t.Last, t.Count = min(t.First, first), max(t.Last, last), t.Count+int64(rows)
	t.rate, t.Timing = cmp.Or(t.rate, series.Rate), cmp.Or(t.Timing, series.Timing)
	if series.Rate != 0 {
		t.surplus += float64(rows) * (1 - t.rate/series.Rate)
	}
}

func (t *Tally) pack() []byte {
	var w pack.Writer
	w.Texts(string(t.Name), t.Key, t.Unit, t.Feed, t.Shot, t.Timing)
	w.Ints(t.First, t.Last, t.Count)
	w.Bool(t.Late)
	w.Floats(t.rate, t.surplus)
	return w
}

// unpackTally leaves out the labels.
func unpackTally(r pack.Reader) *Tally {
	return &Tally{
		Name: coldindex.SeriesName(r.Text()), Key: r.Text(), Unit: r.Text(), Feed: r.Text(), Shot: r.Text(), Timing: r.Text(),
		First: r.Int64(), Last: r.Int64(), Count: r.Int64(), Late: r.Bool(), rate: r.Float(), surplus: r.Float(),
	}
}

// tallies has them by rank and name, and then by unit and feed.
type tallies struct {
	*scratch.Map
	byFeed bool
	// stats is set if the samples' values are summed up instead.
	stats *Stats
}

// Count is Plan for a result whose samples are counted instead of read. A series gets one tally for each of its units, and
// with byFeed also for each of its feeds and shots.
func (e *Engine) Count(ctx context.Context, q Query, byFeed bool) (*Result, error) {
	return e.tally(ctx, q, tallies{byFeed: byFeed})
}

func (e *Engine) tally(ctx context.Context, q Query, kind tallies) (*Result, error) {
	// Counting a whole topic opens no file, and so needs a listing to notice that one is gone.
	known := &learned{relist: len(q.Shots) == 0 && q.From == nil}
	r, err := e.plan(ctx, q, known, func(r *Result) { r.tallies = &tallies{e.Scratch.NewMap(memory.Reads), kind.byFeed, kind.stats} })
	if err == nil {
		r.endWork()
	}
	return r, err
}

// Tallies yields those of a result of Count, in its order.
func (r *Result) Tallies() iter.Seq2[*Tally, error] {
	return func(yield func(*Tally, error) bool) {
		for c := r.tallies.Seek(""); c.Valid(); {
			for _, t := range takeSeries(c) {
				if t.Labels = t.Name.Labels(); !yield(t, nil) {
					return
				}
			}
		}
		if err := r.tallies.Err(); err != nil {
			yield(nil, err)
		}
	}
}

// takeSeries returns the next tallies that are of one series and one shot, in the order of their first samples.
func takeSeries(c *scratch.Cursor) (series []*Tally) {
	for ; c.Valid(); c.Next() {
		t := unpackTally(c.Value())
		if len(series) > 0 && (t.Name != series[0].Name || t.Shot != series[0].Shot) {
			break
		}
		series = append(series, t)
	}
	slices.SortStableFunc(series, func(a, b *Tally) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Feed, b.Feed)) })
	return series
}

// Tally is Count for a caller that needs all the tallies at once. It fails with ErrTooMany if they would not fit in memory.
func (e *Engine) Tally(ctx context.Context, q Query, byFeed bool) (all []*Tally, _ Doubts, _ error) {
	const tallyBytes = 400
	r, err := e.Count(ctx, q, byFeed)
	if err != nil {
		return nil, Doubts{}, err
	}
	defer r.Close()
	for t, err := range r.Tallies() {
		if err = cmp.Or(err, r.pin(tallyBytes)); err != nil {
			return nil, Doubts{}, err
		}
		all = append(all, t)
	}
	return all, r.Doubts, nil
}

func (r *Result) count(p *piece) error {
	if r.tallies.stats != nil {
		return r.sumUp(p)
	}
	first, last, rows, err := r.measure(p)
	if rows == 0 {
		return err
	}
	r.noteApplied(p)
	p.window.hasSamples = true
	t, place := &Tally{Name: p.id().name, Key: p.series.Key, Unit: p.series.Unit, First: first, Last: last}, p.rank
	if r.tallies.byFeed {
		t.Feed, t.Shot = p.series.Feed, p.window.shot
	} else if !r.Topic.ShotKeyed() { // the series is counted across all the shots
		place.shot = 0
	}
	var key pack.Key
	place.pack(&key)
	key.Texts(string(t.Name), t.Unit, t.Feed)
	if known := r.tallies.Get(string(key)); known != nil {
		t = unpackTally(known)
	}
	t.add(&p.series, first, last, rows)
	if burst, is := block.BurstOf(&p.series); is && r.placements[shot.IDOf(&burst)].Late {
		t.Late = true
	}
	return r.tallies.Put(string(key), t.pack())
}

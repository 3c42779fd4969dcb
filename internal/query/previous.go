package query

import (
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// lastBefore returns the time of the sample that has been found before a series' window.
func (r *Result) lastBefore(name coldindex.SeriesName) int64 {
	if found := r.previous[name]; found != nil {
		return found.from
	}
	return math.MinInt64
}

// offerPrevious keeps the last sample of a piece, unless a later one is known. It is newer if it was stored after all those.
func (r *Result) offerPrevious(schema *topology.Schema, p piece, newer bool) error {
	name := coldindex.NameOf(schema, &p.series)
	beats := func(at int64) bool { return at > r.lastBefore(name) || newer && at == r.lastBefore(name) }
	if !beats(p.to) {
		return nil
	}
	b, err := r.cut(&p)
	if err != nil || b.Rows == 0 || !beats(b.Time(b.Rows-1)) {
		return err
	}
	last := block.New(schema, p.series)
	if last.Append(b.Slice(b.Rows-1, b.Rows)); p.series.Shot != r.Shot {
		p.series.Trigger = 0 // which is another shot's
	}
	r.previous[name] = &piece{series: p.series, schema: r.presented(schema), from: last.Times[0], to: last.Times[0], held: last, order: -1}
	return nil
}

// addPrevious goes back through a partition's files, and passes over those that are older than what each series has.
func (r *Result) addPrevious(partition *coldindex.Partition) error {
	wanted := slices.DeleteFunc(slices.Clone(partition.Series), func(name coldindex.SeriesName) bool { return !r.wantsSeries(name) })
	oldestFound := func() (oldest int64) {
		oldest = math.MaxInt64
		for _, name := range wanted {
			oldest = min(oldest, r.lastBefore(name))
		}
		return oldest
	}
	start, floor := r.start(&r.Topic.Schema, &block.Series{ShotInferred: true}), oldestFound()
	for _, file := range slices.Backward(partition.Files) {
		if file.Last <= floor || file.First >= start && !slices.Contains(file.Shots, r.Shot) || r.Topic.ShotKeyed() && !r.mayHaveShots(file) {
			continue
		}
		schema, runs, err := file.Contents(r.files.ctx, r.files.store)
		from := &source{entry: file}
		for _, run := range slices.Backward(runs) {
			r.eachBefore(schema, run.Series, run.First, run.Last, func(series block.Series, first, last int64) {
				if err == nil {
					err = r.offerPrevious(schema, piece{series: series, from: first, to: last, file: from, run: &run}, false)
				}
			})
		}
		if floor = oldestFound(); err != nil {
			return err
		}
	}
	return nil
}

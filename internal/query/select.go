package query

import (
	"cmp"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/coldfile"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// piece is the part of one run that is in the result, under one shot.
type piece struct {
	series   block.Series
	schema   *topology.Schema // as presented
	from, to int64            // both in the piece
	file     *source
	run      *coldfile.Run
	// order is the place in which the samples were stored, which settles ties in time.
	order int
}

func comparePieces(a, b piece) int {
	return cmp.Or(a.series.Compare(&b.series), cmp.Compare(a.from, b.from))
}

func (r *Result) wantsKey(key string) bool {
	return len(r.query.Keys) == 0 || slices.Contains(r.query.Keys, key)
}

func (r *Result) wantsLabels(schema *topology.Schema, series *block.Series) bool {
	for name, values := range r.query.Labels {
		label := ""
		if at := slices.Index(schema.Labels, name); at >= 0 {
			label = series.Labels[at]
		}
		if !slices.Contains(values, label) {
			return false
		}
	}
	return true
}

// eachSelected visits the stretches that the query selects of samples between two times, with their shots as known now.
func (r *Result) eachSelected(schema *topology.Schema, series block.Series, first, last int64, visit func(series block.Series, from, to int64)) {
	if !r.wantsLabels(schema, &series) || !schema.ShotKeyed() && !r.wantsKey(series.Key) {
		return
	}
	stored := series.Shot
	if schema.ShotKeyed() {
		stored = series.Key
	}
	named := stored != "" && !series.ShotInferred
	series.ShotInferred = false
	for from, last := max(first, r.from), min(last, r.to); from <= last; {
		span := shot.Span{Shot: stored, To: math.MaxInt64}
		if !named {
			span = r.spanAt(from)
		}
		to := last
		if !span.Covers(last) && !named {
			to = span.To - 1
		}
		// Outside every window, a key has to stay what it was.
		if series.Shot = span.Shot; schema.ShotKeyed() {
			series.Shot = cmp.Or(span.Shot, stored)
			series.Key = series.Shot
		}
		if r.wantsKey(series.Key) && (r.query.Shot == "" || r.query.Shot == series.Shot) {
			visit(series, from, to)
		}
		if to == last {
			return
		}
		from = to + 1
	}
}

// spanAt gives the query's shot its whole window, even where a later shot overlaps it.
func (r *Result) spanAt(at int64) shot.Span {
	if r.window.Covers(at) {
		return r.window
	}
	return r.timeline.At(at)
}

// crosses reports whether a gap may have held samples of the result.
func (r *Result) crosses(gap coldfile.Gap) bool {
	from, to := r.from, r.to
	if r.window.Shot != "" {
		from, to = max(from, r.window.From), min(to, r.window.To)
	}
	return gap.From <= to && from <= gap.To
}

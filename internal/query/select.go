package query

import (
	"cmp"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// piece is the part of one run that is in the result, under one shot.
type piece struct {
	series   block.Series
	schema   *topology.Schema // as presented
	from, to int64            // both in the piece
	// Its samples are a run of a file, or else held in memory.
	file *source
	run  *coldfile.Run
	held *block.Block
	// order is the place in which the samples were stored, which settles ties in time.
	order int
}

func comparePieces(a, b piece) int {
	return cmp.Or(a.series.Compare(&b.series), cmp.Compare(a.from, b.from), cmp.Compare(a.order, b.order))
}

// selection is a query with its shot as that is known now.
type selection struct {
	Query
	timeline *shot.Timeline
	window   shot.Span // of the query's shot
	zero     *shot.Moment
	from, to int64 // both in the result
	// shots has the windows of those that the query names, as its shot or as keys.
	shots map[string]shot.Span
}

func newSelection(q Query, timeline *shot.Timeline) selection {
	s := selection{Query: q, timeline: timeline, from: math.MinInt64, to: math.MaxInt64, shots: map[string]shot.Span{}}
	if q.From != nil {
		s.from = *q.From
	}
	if q.To != nil {
		s.to = max(*q.To, math.MinInt64+1) - 1
	}
	if q.Shot != "" {
		announced, window, _ := timeline.Find(q.Shot)
		s.window, s.zero, s.shots[q.Shot] = window, announced.Zero(), window
	} else if q.Topic.ShotKeyed() {
		for _, key := range q.Keys {
			_, s.shots[key], _ = timeline.Find(key)
		}
	}
	return s
}

func (s *selection) wantsKey(key string) bool {
	return len(s.Keys) == 0 || slices.Contains(s.Keys, key)
}

func (s *selection) wantsLabels(labelOf func(name string) string) bool {
	for name, values := range s.Labels {
		if !slices.Contains(values, labelOf(name)) {
			return false
		}
	}
	return true
}

func (s *selection) wantsSeries(name coldindex.SeriesName) bool {
	return (s.Topic.ShotKeyed() || s.wantsKey(name.Key())) && s.wantsLabels(name.Label)
}

func (s *selection) mayHaveShots(file *coldindex.Entry) bool {
	for id, window := range s.shots {
		if window.Shot != "" && file.Last >= window.From && file.First < window.To || slices.Contains(file.Shots, id) {
			return true
		}
	}
	return len(s.shots) == 0
}

// namedShot returns the one that the sender gave, or "".
func namedShot(schema *topology.Schema, series *block.Series) string {
	if series.ShotInferred {
		return ""
	} else if schema.ShotKeyed() {
		return series.Key
	}
	return series.Shot
}

// bounds returns the first and the last time that the query selects of a series.
func (s *selection) bounds(series *block.Series) (from, to int64) {
	if s.T0 == nil && s.T1 == nil {
		return s.from, s.to
	}
	from, to, zero := s.from, s.to, s.zero.At
	if series.Trigger != 0 && series.Shot == s.Shot {
		zero = series.Trigger
	}
	if s.T0 != nil {
		from = max(from, zero+*s.T0)
	}
	if s.T1 != nil {
		to = min(to, zero+*s.T1-1)
	}
	return from, to
}

// visitor takes a stretch of a series, from one time up to and including another.
type visitor func(series block.Series, from, to int64)

// eachSelected visits what the query selects of the samples between two times.
func (s *selection) eachSelected(schema *topology.Schema, series block.Series, first, last int64, visit visitor) {
	from, to := s.bounds(&series)
	s.eachByShot(schema, series, max(first, from), min(last, to), func(series block.Series, from, to int64) {
		if s.Shot == "" || s.Shot == series.Shot {
			visit(series, from, to)
		}
	})
}

// start is where the window of a series begins. A sample that names the shot is in it wherever it lies.
func (s *selection) start(schema *topology.Schema, series *block.Series) int64 {
	from, _ := s.bounds(series)
	if s.window.Shot != "" && namedShot(schema, series) != s.Shot {
		return max(from, s.window.From)
	}
	return from
}

// eachBefore is eachSelected for what precedes the window, in any shot unless that makes it another series.
func (s *selection) eachBefore(schema *topology.Schema, series block.Series, first, last int64, visit visitor) {
	if start := s.start(schema, &series); s.Previous && first < start {
		s.eachByShot(schema, series, first, min(last, start-1), func(series block.Series, from, to int64) {
			if s.Shot == "" || s.Shot == series.Shot || !schema.ShotKeyed() {
				visit(series, from, to)
			}
		})
	}
}

// eachByShot cuts a wanted series between two times into stretches, with their shots as known now.
func (s *selection) eachByShot(schema *topology.Schema, series block.Series, from, last int64, visit visitor) {
	labelOf := func(name string) string {
		if at := slices.Index(schema.Labels, name); at >= 0 {
			return series.Labels[at]
		}
		return ""
	}
	if !s.wantsLabels(labelOf) || !schema.ShotKeyed() && !s.wantsKey(series.Key) {
		return
	}
	named, storedKey := namedShot(schema, &series), series.Key
	for series.ShotInferred = false; from <= last; {
		span, to := shot.Span{Shot: named}, last
		if named == "" {
			if span = s.spanAt(from); !span.Covers(last) {
				to = span.To - 1
			}
		}
		// Outside every window, a key has to stay what it was.
		if series.Shot = span.Shot; schema.ShotKeyed() {
			series.Shot = cmp.Or(span.Shot, storedKey)
			series.Key = series.Shot
		}
		if s.wantsKey(series.Key) {
			visit(series, from, to)
		}
		if to == last {
			return
		}
		from = to + 1
	}
}

// spanAt gives the query's shot its whole window, even where a later shot overlaps it.
func (s *selection) spanAt(at int64) shot.Span {
	if s.window.Covers(at) {
		return s.window
	}
	return s.timeline.At(at)
}

// crosses reports whether what is missing between two times may have held samples of the result.
func (s *selection) crosses(first, last int64) bool {
	from, to := s.from, s.to
	if s.window.Shot != "" {
		from, to = max(from, s.window.From), min(to, s.window.To)
	}
	return first <= to && from <= last
}

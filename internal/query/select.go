package query

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// piece is the part of one run that is in the result, under one shot.
type piece struct {
	series block.Series
	// stored is the schema that the samples are stored with.
	stored *topology.Schema
	window *window
	rank   rank
	// from and to are the first and the last time of the piece, once shift has been added to the stored times.
	from, to, shift int64
	// applied has the corrections that have changed the samples.
	applied []*correction.Correction
	// The piece's samples are in a run, unless they are held in memory.
	run  storedRun
	held *block.Block
	// Cutting the samples out sets these: the memory that they keep in use, that which their pages were
	// unpacked into, and where the slice after them is in the spill.
	memory    int64
	unpacked  []byte
	following spilled
	// order is the place in which the samples were stored, which settles ties in time.
	order int
}

// rank holds the positions of a series' shot, key and labels in the query. The result is sorted by them.
type rank struct {
	shot, key int
	// keyName orders the keys that share a place, as those of one pattern do.
	keyName string
	labels  int
}

func (a *rank) pack(key *pack.Key) {
	key.Ints(int64(a.shot), int64(a.key))
	key.Texts(a.keyName)
	key.Ints(int64(a.labels))
}

// selection is a query with its shots as they are known now.
type selection struct {
	Query
	timeline *shot.Timeline
	windows  windows
	keys     keyChoice
	*placedBursts
	corrections *correction.Plan
	// origins is nil unless corrections may move samples into the result. StoredKeys is the keys with those that they come from.
	origins    *correction.Sources
	storedKeys *keyChoice
}

// rankLabels returns the place of a series' labels among those that the query allows.
func (s *selection) rankLabels(labelOf func(name string) string) (place int, wanted bool) {
	for _, label := range s.Labels {
		at := slices.Index(label.Values, labelOf(label.Name))
		if at < 0 {
			return 0, false
		}
		place = place*len(label.Values) + at
	}
	return place, true
}

// wantedSeries yields those of a partition's series that the query may select, some perhaps more than once.
func (s *selection) wantedSeries(partition *coldindex.Partition) iter.Seq[coldindex.SeriesName] {
	candidates := s.storedKeys.among(partition)
	if s.Topic.ShotKeyed() {
		candidates = partition.SeriesFrom("")
	}
	return func(yield func(coldindex.SeriesName) bool) {
		for name := range candidates {
			if _, wanted := s.rankLabels(name.Label); wanted && !yield(name) {
				return
			}
		}
	}
}

func (s *selection) wantsSomeSeries(partition *coldindex.Partition) bool {
	for range s.wantedSeries(partition) {
		return true
	}
	return false
}

// stored is a run or a block of a wanted series, moved to where its burst is placed if it is part of one.
type stored struct {
	correction.Fragment
	labelRank int
}

// locate returns the samples of a series between two stored times, unless the query does not want the series.
func (s *selection) locate(schema *topology.Schema, series block.Series, first, last int64) (found stored, wanted bool) {
	found.labelRank, wanted = s.rankLabels(func(name string) string {
		if at := slices.Index(schema.Labels, name); at >= 0 {
			return series.Labels[at]
		}
		return ""
	})
	if !wanted || !schema.ShotKeyed() && !s.storedKeys.wants(series.Key) {
		return found, false
	}
	if burst, anchored := block.BurstOf(&series); anchored {
		placement := s.placements[shot.IDOf(&burst)]
		found.Shift, found.Named, found.Anchored = placement.Apply(schema, &series), true, true
		series.Trigger += found.Shift
	} else {
		found.Named = !series.ShotInferred && (series.Shot != "" || schema.ShotKeyed())
	}
	if schema.ShotKeyed() {
		series.Shot = series.Key
	}
	series.ShotInferred = false
	found.Schema, found.Series, found.Span = schema, series, block.SpanOf(first, last).Moved(found.Shift)
	return found, true
}

// eachInWindows visits the pieces that the query selects of some samples which have been corrected.
func (s *selection) eachInWindows(found *stored, visit func(piece)) {
	if len(s.Shots) == 0 {
		whole := s.windows.list[0]
		s.eachByShot(found, whole, found.Span.Within(whole.bounds), visit)
		return
	}
	own := s.windows.byShot[found.Series.Shot]
	if own != nil && (found.Named || found.Schema.ShotKeyed()) {
		s.eachByShot(found, own, found.Span.Within(own.bounds), func(p piece) {
			if p.series.Shot == own.shot {
				visit(p)
			}
		})
	}
	if found.Named {
		return
	}
	for _, w := range s.windows.overlapping(found.Span) {
		if w != own || !found.Schema.ShotKeyed() {
			s.eachByShot(found, w, found.Span.Within(w.bounds).Within(w.span), visit)
		}
	}
}

// eachBeforeWindow is like eachInWindows, for the samples before one. They may be in any shot, unless the shot is the topic's
// key.
func (s *selection) eachBeforeWindow(found *stored, w *window, visit func(piece)) {
	start := w.start(found.Named && found.Series.Shot == w.shot)
	if found.Span.First >= start {
		return
	}
	s.eachByShot(found, w, found.Span.Within(block.SpanOf(math.MinInt64, start-1)), func(p piece) {
		if w.shot == "" || w.shot == p.series.Shot || !found.Schema.ShotKeyed() {
			visit(p)
		}
	})
}

// start is where a window begins. A sample that names the shot is in it wherever it lies.
func (w *window) start(named bool) int64 {
	if w.span.Set && !named {
		return max(w.bounds.First, w.span.First)
	}
	return w.bounds.First
}

// eachByShot cuts a span of some samples into pieces of a window, each with its shot as that is known now.
func (s *selection) eachByShot(found *stored, w *window, span block.Span, visit func(piece)) {
	for from := span.First; span.Set; {
		series, to := found.Series, span.Last
		if !found.Named {
			var until int64
			series.Shot, until = s.shotAt(w, from)
			to = min(to, until)
		}
		if found.Schema.ShotKeyed() { // outside every shot, a key has to stay what it was
			series.Shot = cmp.Or(series.Shot, found.Series.Key)
			series.Key = series.Shot
		}
		if w.zero != nil {
			series.Trigger = w.zero.At
		} else if series.Shot != w.shot {
			series.Trigger = 0
		}
		if keyRank, wanted := s.keys.rank(series.Key); wanted {
			visit(piece{
				series: series, stored: found.Schema, window: w, rank: rank{w.rank, keyRank, series.Key, found.labelRank},
				from: from, to: to, shift: found.Shift, applied: found.Applied,
			})
		}
		if to == span.Last {
			return
		}
		from = to + 1
	}
}

// shotAt returns the shot that a time lies in, and the last time with the same answer. A window's own shot keeps all its
// times, even where a later shot overlaps it.
func (s *selection) shotAt(w *window, at int64) (id string, until int64) {
	if w.span.Set && w.span.First <= at && at <= w.span.Last {
		return w.shot, w.span.Last
	}
	span := s.timeline.At(at)
	return span.Shot, span.Last()
}

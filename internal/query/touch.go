package query

import (
	"cmp"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
)

// touches reports whether samples that lie in an extent could be among those that the query selects.
func (s *selection) touches(extent *block.Extent) bool {
	if !s.wantsSomeKey(extent) {
		return false
	}
	return s.touchesTimes(extent) || slices.ContainsFunc(extent.Bursts, s.touchesBurst)
}

func (s *selection) wantsSomeKey(extent *block.Extent) bool {
	return s.Topic.ShotKeyed() || extent.Keys.Any(s.storedKeys.wants)
}

// wantsShot reports whether the query's keys allow a shot, which they limit only where the key is the shot.
func (s *selection) wantsShot(id string) bool { return !s.Topic.ShotKeyed() || s.keys.wants(id) }

func (s *selection) touchesTimes(extent *block.Extent) bool {
	if s.origins != nil && s.origins.Touches(extent) {
		return true
	}
	if len(s.Shots) == 0 {
		span := extent.Times.Within(s.windows.list[0].bounds)
		if !span.Set || !s.Topic.ShotKeyed() || len(s.Keys) == 0 {
			return span.Set
		}
		return extent.Shots.Any(s.keys.wants) || extent.ByTime && s.anyKeyInSpan(span)
	}
	named := func(w *window) bool { return w != nil && s.wantsShot(w.shot) && extent.Times.Within(w.bounds).Set }
	byTime := func(w *window) bool { return s.wantsShot(w.shot) && extent.Times.Within(w.bounds).Within(w.span).Set }
	return extent.Shots.Many && slices.ContainsFunc(s.windows.list, named) ||
		slices.ContainsFunc(extent.Shots.List, func(id string) bool { return named(s.windows.byShot[id]) }) ||
		extent.ByTime && slices.ContainsFunc(s.windows.overlapping(extent.Times), byTime)
}

// anyKeyInSpan reports whether a shot that the query names as a key may lie in a span.
func (s *selection) anyKeyInSpan(span block.Span) bool {
	return len(s.keys.patterns) > 0 || slices.ContainsFunc(s.Keys, func(key string) bool {
		_, window, _ := s.timeline.Find(key)
		return window.Times().Within(span).Set
	})
}

// reading is one possible placement of a burst: a shot, and the times that its rows then have.
type reading struct {
	shot string
	span block.Span
}

// readings returns the place of a burst, and then each other place that it may turn out to have.
func (s *selection) readings(burst *block.BurstExtent) []reading {
	placement, placed := s.placements[shot.IDOf(burst)]
	if !placed {
		placement.Trigger = burst.Anchor
	}
	readings := []reading{{placement.Shot, burst.Rows.Moved(placement.Trigger)}}
	for _, id := range placement.Candidates {
		if candidate, _, _ := s.timeline.Find(id); candidate.Zero() != nil {
			readings = append(readings, reading{id, burst.Rows.Moved(candidate.Zero().At)})
		}
	}
	return readings
}

// selected returns the times that the query selects of a burst under one reading.
func (s *selection) selected(burst *block.BurstExtent, r reading) block.Span {
	w := s.windows.list[0]
	if len(s.Shots) > 0 {
		w = s.windows.byShot[r.shot]
	}
	if w == nil || !s.wantsShot(cmp.Or(r.shot, shot.UnplacedKey(&burst.Burst))) {
		return block.Span{}
	}
	return r.span.Within(w.bounds)
}

func (s *selection) touchesBurst(burst block.BurstExtent) bool {
	return slices.ContainsFunc(s.readings(&burst), func(r reading) bool {
		return s.selected(&burst, r).Set || s.origins != nil && s.origins.HasNamed(r.shot, r.span)
	})
}

// hasWholeBurst reports whether the query selects all of a burst under every reading.
func (s *selection) hasWholeBurst(burst *block.BurstExtent) bool {
	return !slices.ContainsFunc(s.readings(burst), func(r reading) bool { return s.selected(burst, r) != r.span })
}

// placedSpan returns the span of an extent, with each burst where it is placed, and with room for corrections to move it.
func (s *selection) placedSpan(extent *block.Extent) block.Span {
	span := extent.Times
	for i := range extent.Bursts {
		span.Cover(s.readings(&extent.Bursts[i])[0].span)
	}
	if s.origins != nil && s.origins.Drift == block.AllTime {
		span.First, span.Last = math.MinInt64, math.MaxInt64
	} else if s.origins != nil {
		span.First, span.Last = block.Later(span.First, s.origins.Drift.First), block.Later(span.Last, s.origins.Drift.Last)
	}
	return span
}

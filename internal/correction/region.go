package correction

import (
	"slices"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
)

// Region says where samples lie, whatever their keys.
type Region struct {
	// byTime is for the samples that name no shot. Its spans are in order, and do not overlap.
	byTime []block.Span
	// named is for those that name each shot, and anyNamed for those that name any. allNamed covers both.
	named              map[string]block.Span
	anyNamed, allNamed block.Span
}

// Add covers the samples that name a shot between some times, and those that name none between others. The shot "" is any.
func (r *Region) Add(shot string, named, byTime block.Span) {
	if r.allNamed.Cover(named); shot == "" {
		r.anyNamed.Cover(named)
	} else if named.Set {
		if r.named == nil {
			r.named = map[string]block.Span{}
		}
		named.Cover(r.named[shot])
		r.named[shot] = named
	}
	if !byTime.Set {
		return
	}
	from, to := r.overlapping(byTime)
	for _, span := range r.byTime[from:to] {
		byTime.Cover(span)
	}
	r.byTime = slices.Replace(r.byTime, from, to, byTime)
}

// overlapping returns the range of byTime that shares times with a span.
func (r *Region) overlapping(span block.Span) (from, to int) {
	if !span.Set {
		return 0, 0
	}
	from = sort.Search(len(r.byTime), func(i int) bool { return r.byTime[i].Last >= span.First })
	return from, sort.Search(len(r.byTime), func(i int) bool { return r.byTime[i].First > span.Last })
}

func (r *Region) hasByTime(span block.Span) bool {
	from, to := r.overlapping(span)
	return from < to
}

// timesOf returns those at which the region has samples that name a shot, or any shot for "".
func (r *Region) timesOf(shot string) block.Span {
	if shot == "" {
		return r.allNamed
	}
	span := r.named[shot]
	span.Cover(r.anyNamed)
	return span
}

// has reports whether the region covers all of a place.
func (r *Region) has(p place) bool {
	covers := func(outer, inner block.Span) bool { return !inner.Set || inner.Within(outer) == inner }
	from, to := r.overlapping(p.byTime)
	return (covers(r.anyNamed, p.named) || covers(r.named[p.shot], p.named)) && (!p.byTime.Set || from < to && covers(r.byTime[from], p.byTime))
}

// HasNamed reports whether the region may have some of the samples of a span that name a shot.
func (r *Region) HasNamed(shot string, span block.Span) bool { return r.timesOf(shot).Overlaps(span) }

// Touches reports whether the region may have some of an extent's samples, leaving aside its bursts.
func (r *Region) Touches(extent *block.Extent) bool {
	return extent.ByTime && r.hasByTime(extent.Times) || extent.Shots.Many && r.allNamed.Overlaps(extent.Times) ||
		slices.ContainsFunc(extent.Shots.List, func(shot string) bool { return r.HasNamed(shot, extent.Times) })
}

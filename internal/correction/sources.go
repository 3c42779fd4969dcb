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

// HasNamed reports whether the region may have some of the samples of a span that name a shot.
func (r *Region) HasNamed(shot string, span block.Span) bool { return r.timesOf(shot).Overlaps(span) }

// Touches reports whether the region may have some of an extent's samples, leaving aside its bursts.
func (r *Region) Touches(extent *block.Extent) bool {
	return extent.ByTime && r.hasByTime(extent.Times) || extent.Shots.Many && r.allNamed.Overlaps(extent.Times) ||
		slices.ContainsFunc(extent.Shots.List, func(shot string) bool { return r.HasNamed(shot, extent.Times) })
}

// Sources is where the samples are stored that corrections may move into a read. It may cover more than that, and never less.
type Sources struct {
	Region
	// Keys has those that are swapped with a key of the read.
	Keys map[string]bool
	// Drift has the least and the most that the time of such a sample can change by.
	Drift block.Span
}

// Moves reports whether any correction gives samples another key, time or shot.
func (p *Plan) Moves() bool { return p != nil && len(p.movers) > 0 }

// Sources works back from the last correction to the first, and returns nil if none can move anything into a read.
// It may change the wanted region. BurstRows covers the rows of the topic's bursts, counted from their triggers.
func (p *Plan) Sources(wanted *Region, wantsKey func(string) bool, burstRows block.Span) *Sources {
	search := &sourceSearch{Plan: p, wanted: wanted, burstRows: burstRows, found: Sources{Keys: map[string]bool{}, Drift: block.SpanOf(0, 0)}}
	needsKey := func(key string) bool { return search.found.Keys[key] || wantsKey(key) }
	for _, s := range slices.Backward(p.movers) {
		if p.shotKeyed || !s.namesItsKeys() || slices.ContainsFunc(s.Selection.Keys, needsKey) {
			search.trace(s)
		}
	}
	if found := &search.found; len(found.Keys)+len(found.byTime) > 0 || found.allNamed.Set {
		return found
	}
	return nil
}

type sourceSearch struct {
	*Plan
	// wanted is where the samples lie that the steps so far may leave in the read.
	wanted    *Region
	burstRows block.Span
	found     Sources
	// added is what the current step takes its samples from.
	added []place
}

func (s *sourceSearch) trace(mover *step) {
	change, places := &mover.Change, mover.places
	if s.shotKeyed && mover.namesItsKeys() && len(mover.Selection.Shots) == 0 {
		places = s.placesOf(mover.Selection.Keys, &mover.Selection.Window)
	}
	s.added = s.added[:0]
	for _, from := range places {
		switch {
		case change.Shift != 0:
			s.traceShift(from, change.Shift)
		case change.ToShot != "":
			s.traceToShot(from, change.ToShot)
		case s.shotKeyed:
			s.traceToShot(from, change.Swap[0])
			s.traceToShot(from, change.Swap[1])
		case s.wanted.hasByTime(from.byTime) || s.wanted.HasNamed(from.shot, from.named):
			s.found.Keys[change.Swap[0]], s.found.Keys[change.Swap[1]] = true, true
		}
	}
	for _, each := range s.added {
		s.wanted.Add(each.shot, each.named, each.byTime)
		s.found.Add(each.shot, each.named, each.byTime)
	}
	if drift := &s.found.Drift; len(s.added) > 0 {
		drift.Cover(drift.Moved(change.Shift))
	}
}

func (s *sourceSearch) add(shot string, named, byTime block.Span) {
	if named.Set || byTime.Set {
		s.added = append(s.added, place{shot, named, byTime})
	}
}

func (s *sourceSearch) traceShift(from place, shift int64) {
	addNamed := func(shot string, wanted block.Span) {
		s.add(shot, wanted.Moved(-shift).Within(from.named), block.Span{})
	}
	first, end := s.wanted.overlapping(from.byTime.Moved(shift))
	for _, wanted := range s.wanted.byTime[first:end] {
		s.add("", block.Span{}, wanted.Moved(-shift).Within(from.byTime))
	}
	if from.shot == "" {
		addNamed("", s.wanted.anyNamed)
		for shot, wanted := range s.wanted.named {
			addNamed(shot, wanted)
		}
		return
	}
	addNamed(from.shot, s.wanted.timesOf(from.shot))
	if all := s.wanted.byTime; s.shotKeyed && len(all) > 0 { // a sample that has only the shot's key may move into another's window
		addNamed(from.shot, block.SpanOf(all[0].First, all[len(all)-1].Last))
	}
}

func (s *sourceSearch) traceToShot(from place, id string) {
	wanted := s.wanted.timesOf(id)
	if to, _, _ := s.timeline.Find(id); wanted.Set && s.burstRows.Set && to.Zero() != nil && (s.shifts || s.burstRows.Moved(to.Zero().At).Overlaps(wanted)) {
		wanted, s.found.Drift = block.AllTime, block.AllTime // a burst moves to the shot's trigger, from any time
	}
	s.add(from.shot, wanted.Within(from.named), wanted.Within(from.byTime))
}

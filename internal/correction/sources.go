package correction

import (
	"slices"

	"github.com/ingestd/ingestd/internal/block"
)

// Sources is where the samples are stored that corrections may move into a read. It may cover more than that, and never less.
type Sources struct {
	Region
	// Keys has those that are swapped with a key of the read.
	Keys map[string]bool
	// Drift has the least and the most that the time of such a sample can change by.
	Drift block.Span
}

// Moves reports whether any correction gives samples another key, time or shot.
func (p *Plan) Moves() bool { return p != nil && len(p.movers.named)+len(p.movers.times.items) > 0 }

// originsOf returns the places that a step selects, which are its keys' own shots where the key is the shot.
func (p *Plan) originsOf(s *step) []place {
	if p.shotKeyed && s.namesItsKeys() && len(s.Selection.Shots) == 0 {
		return p.placesOf(s.Selection.Keys, &s.Selection.Window)
	}
	return s.places
}

// destinationsOf returns places that cover those where a step leaves the samples that it moves.
func (p *Plan) destinationsOf(s *step) (places []place) {
	switch change := &s.Change; {
	case change.ToShot != "":
		return []place{{shot: change.ToShot}}
	case p.shotKeyed && change.Swap != nil:
		return []place{{shot: change.Swap[0]}, {shot: change.Swap[1]}}
	case p.shotKeyed: // a sample that has only a shot's key may lie anywhere
		return []place{{byTime: block.AllTime}}
	}
	for _, from := range s.places {
		places = append(places, place{shot: from.shot, byTime: from.byTime.Moved(s.Change.Shift)})
	}
	return places
}

// Sources works back from the last correction to the first, and returns nil if none can move anything into a read.
// It may change the wanted region. BurstRows covers the rows of the topic's bursts, counted from their triggers.
func (p *Plan) Sources(wanted *Region, wantsKey func(string) bool, burstRows block.Span) *Sources {
	search := &sourceSearch{Plan: p, wanted: wanted, burstRows: burstRows, found: Sources{Keys: map[string]bool{}, Drift: block.SpanOf(0, 0)}}
	needsKey := func(key string) bool { return search.found.Keys[key] || wantsKey(key) }
	search.before = len(p.steps) + 1
	search.consider(place{named: wanted.anyNamed})
	for _, span := range wanted.byTime {
		search.consider(place{byTime: span})
	}
	for shot := range wanted.named {
		search.considerNamed(shot)
	}
	search.considerAnyShot(wanted.allNamed)
	for s := search.next(); s != nil; s = search.next() {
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
	// candidates has the orders of the steps that may leave samples where they are wanted, and that come before the current step.
	candidates []int
	sorted     bool
	before     int
	// hasAllNamed is set once every step that leaves samples in a shot has been considered.
	hasAllNamed bool
}

func (s *sourceSearch) offer(m match) {
	if m.order < s.before {
		s.candidates, s.sorted = append(s.candidates, m.order), false
	}
}

// consider finds the steps that may leave samples in a place.
func (s *sourceSearch) consider(wanted place) {
	s.movers.during(wanted.byTime, s.offer)
	if s.considerAnyShot(wanted.named); wanted.named.Set && wanted.shot != "" {
		s.considerNamed(wanted.shot)
	} else if wanted.named.Set && !s.hasAllNamed {
		s.hasAllNamed = true
		for shot := range s.movers.named {
			s.considerNamed(shot)
		}
	}
}

func (s *sourceSearch) considerNamed(shot string) {
	for _, m := range s.movers.named[shot] {
		s.offer(m)
	}
}

// considerAnyShot finds the steps that go by times alone, and so also move samples that name a shot.
func (s *sourceSearch) considerAnyShot(span block.Span) { s.anyShotMovers.during(span, s.offer) }

// next returns the latest candidate, or nil.
func (s *sourceSearch) next() *step {
	if !s.sorted {
		slices.Sort(s.candidates)
		s.candidates, s.sorted = slices.Compact(s.candidates), true
	}
	last := len(s.candidates) - 1
	if last < 0 {
		return nil
	}
	s.before, s.candidates = s.candidates[last], s.candidates[:last]
	return s.steps[s.before-1]
}

func (s *sourceSearch) trace(mover *step) {
	change := &mover.Change
	s.added = s.added[:0]
	for _, from := range s.originsOf(mover) {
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
		if !s.wanted.has(each) {
			s.consider(each)
		}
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

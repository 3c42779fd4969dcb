package correction

import (
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
)

// Plan is the corrections of one topic that are in force, set against the shots as they are known. It never changes.
// A nil plan has none.
type Plan struct {
	basis
	steps []*step
	// versions has the step that makes each version current.
	versions map[string]*step
	// A step that names its keys is in the index of each, and any other is in anyKey.
	byKey  map[string]*index
	anyKey index
	// movers has the steps that give samples another key, time or shot, by where they leave them, and anyShotMovers has
	// those of them that name no shot. shifts is set if some change times.
	movers, anyShotMovers index
	shifts                bool
	// settled has the bursts that steps have settled.
	settled map[shot.BurstID]bool
}

// basis is what a plan was made from.
type basis struct {
	count      int
	last       *Correction
	asRecorded bool
	shotKeyed  bool
	timeline   *shot.Timeline
}

// step is a correction in a plan.
type step struct {
	*Correction
	// order is its place among the plan's steps, counted from 1.
	order int
	// places is sorted by shot. A step that names no shot has one, without a shot.
	places []place
}

// place is the times that a step selects in one shot.
type place struct {
	shot string
	// named is for the samples that name the shot, and byTime for those that name none.
	named, byTime block.Span
}

func newPlan(basis basis, made []*Correction) *Plan {
	p := &Plan{basis: basis, versions: map[string]*step{}, byKey: map[string]*index{}, settled: map[shot.BurstID]bool{}}
	undone := map[ID]bool{}
	for _, c := range made {
		undone[c.Change.Undo] = true
	}
	for _, c := range made {
		switch {
		case p.asRecorded && c.Change.Replace != nil:
			p.versions[c.Change.Replace.Version] = &step{Correction: c}
		case !p.asRecorded && !undone[c.ID] && c.Change.Undo == 0 && c.Change.Retire == nil:
			p.add(c)
		}
	}
	p.anyKey.times.arrange()
	p.movers.times.arrange()
	p.anyShotMovers.times.arrange()
	for _, each := range p.byKey {
		each.times.arrange()
	}
	return p
}

func (p *Plan) add(c *Correction) {
	const mostIndexed = 4096 // pairs of a key and a shot
	selection, change := &c.Selection, &c.Change
	s := &step{Correction: c, order: len(p.steps) + 1, places: p.placesOf(selection.Shots, &selection.Window)}
	p.steps, p.shifts = append(p.steps, s), p.shifts || change.Shift != 0
	if change.Replace != nil {
		p.versions[change.Replace.Version] = s
	} else if change.moves() {
		destinations := p.destinationsOf(s)
		if p.movers.add(s, destinations); destinations[0].shot == "" {
			p.anyShotMovers.add(s, destinations)
		}
	}
	for _, id := range selection.Bursts {
		p.settled[id] = true
	}
	if !s.namesItsKeys() || len(s.Selection.Keys) > 1 && len(s.Selection.Keys)*len(s.places) > mostIndexed {
		p.anyKey.add(s, s.places)
		return
	}
	for _, key := range s.Selection.Keys {
		if p.byKey[key] == nil {
			p.byKey[key] = &index{}
		}
		p.byKey[key].add(s, s.places)
	}
}

func (p *Plan) placesOf(shots []string, window *Window) (places []place) {
	if len(shots) == 0 {
		return []place{{named: window.Bounds(nil), byTime: window.Bounds(nil)}}
	}
	for _, id := range slices.Sorted(slices.Values(shots)) {
		announced, span, _ := p.timeline.Find(id)
		bounds := window.Bounds(announced.Zero())
		places = append(places, place{id, bounds, bounds.Within(span.Times())})
	}
	return places
}

// Replaces reports whether any version is current.
func (p *Plan) Replaces() bool { return p != nil && len(p.versions) > 0 }

// Settles reports whether a correction has marked a burst of no shot as bad, or has given it to a shot.
func (p *Plan) Settles(id shot.BurstID) bool { return p != nil && p.settled[id] }

func (s *step) namesItsKeys() bool {
	return len(s.Selection.Keys) > 0 && len(s.Selection.Patterns) == 0
}

func (s *step) selectsSeries(f *Fragment) bool {
	if burst, _ := block.BurstOf(&f.Series); f.Anchored && len(s.Selection.Bursts) > 0 && !slices.Contains(s.Selection.Bursts, shot.IDOf(&burst)) {
		return false
	}
	return s.Selection.hasKey(f.Series.Key) && s.Selection.hasLabels(f.label)
}

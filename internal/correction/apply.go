package correction

import (
	"cmp"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Fragment is the samples of a stored run between two times. Corrections work on these, and never on single samples.
type Fragment struct {
	Schema *topology.Schema
	Series block.Series
	// Span has the samples' times, once Shift has been added to those that are stored.
	Span  block.Span
	Shift int64
	// Named is set if the series' shot is final. Other samples belong to whichever shot they lie in.
	Named bool
	// Anchored is set for a burst that moves with its shot's trigger.
	Anchored bool
	// Folder and File say which cold file has the samples. The folder is "" for those in Kafka.
	Folder string
	File   int64
	// Applied has the corrections that have changed the fragment, in order.
	Applied []*Correction
	// Unsettled is a replacement of its series of which it cannot be told whether the samples came before or after.
	Unsettled *Correction
	// Superseded is set on a part that a correction takes, if a later version would have replaced it anyway.
	Superseded bool
}

func (f *Fragment) label(name string) string {
	if at := slices.Index(f.Schema.Labels, name); at >= 0 {
		return f.Series.Labels[at]
	}
	return ""
}

// hasLabels reports whether the fragment has just these, leaving aside those with no value.
func (f *Fragment) hasLabels(labels map[string]string) bool {
	given := 0
	for i, value := range f.Series.Labels {
		if value != labels[f.Schema.Labels[i]] {
			return false
		} else if value != "" {
			given++
		}
	}
	return given == len(labels)
}

// storedBefore reports whether the fragment's file was there when a replacement was made.
func (f *Fragment) storedBefore(r *Replacement) bool { return f.File < r.Ends[f.Folder].Files }

func (f Fragment) within(span block.Span) Fragment {
	f.Span = span
	return f
}

func (f *Fragment) move(by int64) {
	if f.Span, f.Shift = f.Span.Moved(by), f.Shift+by; f.Anchored {
		f.Series.Trigger += by
	}
}

// Visitor is told what becomes of a fragment.
type Visitor struct {
	// Keep gets each part that is left once all corrections have been applied.
	Keep func(*Fragment)
	// Take gets each part that a correction drops or moves, as it was until then. That correction is the last of its Applied.
	Take func(*Fragment)
	// HasEnds, if set, reports whether the files are known, and are still those that a replacement was made on.
	HasEnds func(*Replacement) bool
}

// Apply passes a fragment through the corrections.
func (p *Plan) Apply(f *Fragment, v Visitor) {
	if version := f.Series.Version; version != "" {
		p.applyToVersion(*f, v)
	} else if p == nil || len(p.steps) == 0 {
		v.Keep(f)
	} else {
		p.applyAfter(0, *f, v)
	}
}

// applyToVersion lets samples in at the step that made their version current, so that earlier corrections leave them alone.
func (p *Plan) applyToVersion(f Fragment, v Visitor) {
	if p == nil {
		return
	}
	switch s := p.versions[f.Series.Version]; {
	case s == nil || s.Change.Replace.find(f.Series.Shot, &f) == nil:
	case !p.asRecorded:
		f.Applied = []*Correction{s.Correction}
		p.applyAfter(s.order, f, v)
	case s.Change.Replace.find(f.Series.Shot, &f).Recorded == 0:
		v.Keep(&f)
	}
}

// ApplyToLost is Apply for a stand-in of lost samples. They may also be of a version, which earlier corrections say nothing about.
// A shot or a key that is unknown could be any.
func (p *Plan) ApplyToLost(f *Fragment, unknown string, mayHold func(*Replacement) bool, v Visitor) {
	p.Apply(f, v)
	fits := func(r Replaced) bool {
		return (f.Series.Shot == unknown || f.Series.Shot == r.Shot) && (f.Series.Key == unknown || f.Series.Key == r.Key)
	}
	for _, s := range slices.Backward(p.steps) {
		if r := s.Change.Replace; r != nil && f.Named && slices.ContainsFunc(r.Series, fits) && mayHold(r) {
			p.applyAfter(s.order, *f, v)
			return
		}
	}
}

// applyAfter applies the steps that follow one. Where the key is the shot, samples that name none first get the keys that their times give them.
func (p *Plan) applyAfter(order int, f Fragment, v Visitor) {
	if !p.shotKeyed || f.Named {
		p.applyToSeries(order, f, v)
		return
	}
	for from := f.Span.First; ; {
		span := p.timeline.At(from)
		part := f.within(block.SpanOf(from, min(span.Last(), f.Span.Last)))
		part.Series.Key = cmp.Or(span.Shot, f.Series.Key)
		part.Series.Shot = part.Series.Key
		if p.applyToSeries(order, part, v); part.Span.Last == f.Span.Last {
			return
		}
		from = part.Span.Last + 1
	}
}

func (p *Plan) applyToSeries(order int, f Fragment, v Visitor) {
	for _, hit := range p.hits(order, &f) {
		if r := hit.Change.Replace; r != nil && f.Series.Version == "" {
			if v.HasEnds != nil && !v.HasEnds(r) {
				f.Unsettled = hit.Correction
				continue
			} else if !f.storedBefore(r) { // it came afterwards, and so after any earlier replacement too
				f.Unsettled = nil
				continue
			}
		}
		if hit.span == f.Span && hit.Change.Scale != nil {
			if hit.order > order {
				order, f.Applied = hit.order, append(slices.Clip(f.Applied), hit.Correction)
			}
			continue
		} else if hit.order == order {
			continue
		}
		// What lies before and after may be in another place of the same step.
		if hit.span.First > f.Span.First {
			p.applyToSeries(hit.order-1, f.within(block.SpanOf(f.Span.First, hit.span.First-1)), v)
		}
		p.change(hit.step, f.within(hit.span), v)
		if hit.span.Last < f.Span.Last {
			p.applyToSeries(hit.order-1, f.within(block.SpanOf(hit.span.Last+1, f.Span.Last)), v)
		}
		return
	}
	v.Keep(&f)
}

// hit is the times that a step selects of a fragment.
type hit struct {
	*step
	span block.Span
}

// hits returns those of the steps that follow one, in order.
func (p *Plan) hits(order int, f *Fragment) (hits []hit) {
	add := func(m match, times block.Span) {
		if span := times.Within(f.Span); m.order > order && span.Set && m.selectsSeries(f) && m.mayReplace(f) {
			hits = append(hits, hit{m.step, span})
		}
	}
	for _, x := range [...]*index{&p.anyKey, p.byKey[f.Series.Key]} {
		if x == nil {
			continue
		}
		x.during(f.Span, func(m match) {
			if !f.Named || m.place.shot == "" {
				add(m, m.place.byTime)
			}
		})
		if f.Named || p.shotKeyed {
			for _, m := range x.named[f.Series.Shot] {
				add(m, m.place.named)
			}
		}
	}
	slices.SortFunc(hits, func(a, b hit) int { return cmp.Compare(a.order, b.order) })
	return hits
}

// mayReplace is false for a replacement that has no new version of a fragment.
func (m match) mayReplace(f *Fragment) bool {
	r := m.Change.Replace
	return r == nil || r.find(m.place.shot, f) != nil
}

// change applies a step to a fragment that it selects whole, and then the steps after it.
func (p *Plan) change(s *step, f Fragment, v Visitor) {
	change := &s.Change
	if f.Applied = append(slices.Clip(f.Applied), s.Correction); change.Scale == nil {
		taken := f
		taken.Superseded = p.replacedAfter(s.order, &f)
		v.Take(&taken)
	}
	switch {
	case change.Bad, change.Replace != nil:
		return
	case change.Shift != 0:
		f.move(change.Shift)
	case change.ToShot != "":
		p.giveTo(change.ToShot, &f)
	case change.Swap != nil && p.shotKeyed:
		p.giveTo(change.otherKey(f.Series.Key), &f)
	case change.Swap != nil:
		f.Series.Key = change.otherKey(f.Series.Key)
	}
	p.applyAfter(s.order, f, v)
}

// replacedAfter reports whether a step after some other replaces the whole of a fragment.
func (p *Plan) replacedAfter(order int, f *Fragment) bool {
	return len(p.versions) > 0 && slices.ContainsFunc(p.hits(order, f), func(h hit) bool {
		r := h.Change.Replace
		return r != nil && h.span == f.Span && (f.Series.Version != "" || f.storedBefore(r))
	})
}

// giveTo makes samples name a shot. A burst has no times of its own, so it keeps its distance from the trigger instead.
func (p *Plan) giveTo(id string, f *Fragment) {
	if to, _, _ := p.timeline.Find(id); f.Anchored && to.Zero() != nil {
		trigger := f.Series.Trigger
		if from, _, _ := p.timeline.Find(f.Series.Shot); from.Zero() != nil {
			trigger = from.Zero().At
		}
		f.move(to.Zero().At - trigger)
	}
	if f.Series.Shot, f.Named = id, true; p.shotKeyed {
		f.Series.Key = id
	}
}

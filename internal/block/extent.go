package block

import (
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/topology"
)

// Extent says where some samples lie, so that a read can tell whether it needs them without having them.
// It may cover more than the samples do, and never less. The zero value covers nothing.
type Extent struct {
	Keys Names `json:"keys,omitzero"`
	// Times is the span of the samples that are not in Bursts.
	Times Span `json:"times,omitzero"`
	// Shots has the shots that those samples name. ByTime is set if some name none, and so are joined by their times.
	Shots  Names `json:"shots,omitzero"`
	ByTime bool  `json:"by_time,omitempty"`

	Bursts []BurstExtent `json:"bursts,omitempty"`
}

// BurstExtent is the part of an extent that moves with a shot's trigger.
type BurstExtent struct {
	Feed string `json:"feed"`
	Burst
	// Shot is set for a burst of format version 1, which was given its shot for good and has no other evidence.
	Shot string `json:"shot_id,omitempty"`
	// Rows is the span of its samples, counted from the trigger's row.
	Rows Span `json:"rows"`
}

// BurstOf returns the burst that a series belongs to, if it is anchored at a trigger.
func BurstOf(series *Series) (burst BurstExtent, anchored bool) {
	if series.Burst != nil {
		return BurstExtent{Feed: series.Feed, Burst: *series.Burst}, true
	}
	fixed := Burst{Arrival: series.Trigger, Anchor: series.Trigger}
	return BurstExtent{Feed: series.Feed, Burst: fixed, Shot: series.Shot}, series.Trigger != 0 && series.Shot != ""
}

// Anywhere returns the extent of samples of which only the span of time is known.
func Anywhere(first, last int64) Extent {
	return Extent{Keys: Names{Many: true}, Times: SpanOf(first, last), ByTime: true}
}

// Everything returns the extent of samples of which nothing is known.
func Everything() Extent {
	everything := Anywhere(math.MinInt64, math.MaxInt64)
	everything.Shots.Many = true
	return everything
}

// Add covers the samples of a series from one time up to and including another.
func (e *Extent) Add(schema *topology.Schema, series *Series, first, last int64) {
	e.Keys.Add(series.Key)
	if burst, anchored := BurstOf(series); anchored {
		burst.Rows = SpanOf(first-series.Trigger, last-series.Trigger)
		e.addBurst(burst)
		return
	}
	e.Times.Cover(SpanOf(first, last))
	switch {
	case schema.ShotKeyed(): // a key that was inferred still stands outside every shot's window
		e.Shots.Add(series.Key)
		e.ByTime = e.ByTime || series.ShotInferred
	case series.Shot != "" && !series.ShotInferred:
		e.Shots.Add(series.Shot)
	default:
		e.ByTime = true
	}
}

// AddBlock covers the samples of a block that has some.
func (e *Extent) AddBlock(b *Block) {
	first, last := b.Span()
	e.Add(b.Schema, &b.Series, first, last)
}

func (e *Extent) addBurst(burst BurstExtent) {
	for i := len(e.Bursts) - 1; i >= 0; i-- {
		if known := &e.Bursts[i]; known.Arrival == burst.Arrival && known.Feed == burst.Feed {
			if known.TriggerArrival == 0 {
				known.Burst = burst.Burst
			}
			known.Rows.Cover(burst.Rows)
			return
		}
	}
	e.Bursts = append(e.Bursts, burst)
}

// Union returns an extent that covers two others, and changes neither.
func (e Extent) Union(other Extent) Extent {
	const mostBursts = 1000
	if len(e.Bursts)+len(other.Bursts) > mostBursts {
		return Everything()
	}
	e.Keys, e.Shots, e.Bursts = e.Keys.union(other.Keys), e.Shots.union(other.Shots), slices.Clone(e.Bursts)
	e.Times.Cover(other.Times)
	e.ByTime = e.ByTime || other.ByTime
	for _, burst := range other.Bursts {
		e.addBurst(burst)
	}
	return e
}

// TimesAlone returns the span of the samples if that alone tells their shots, since none names one or is part of a burst.
// Otherwise it returns no span.
func (e *Extent) TimesAlone() Span {
	if len(e.Bursts)+len(e.Shots.List) > 0 || e.Shots.Many {
		return Span{}
	}
	return e.Times
}

// Overall returns the span of all the samples, with each burst at the time that it arrived.
func (e *Extent) Overall() Span {
	overall := e.Times
	for _, burst := range e.Bursts {
		overall.Cover(burst.Rows.Moved(burst.Anchor))
	}
	return overall
}

// Span is the times from First up to and including Last. The zero value holds no time.
type Span struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	Set   bool  `json:"set"`
}

// SpanOf returns the span between two times, which is empty if they are in the wrong order.
func SpanOf(first, last int64) Span { return Span{first, last, first <= last} }

// Cover widens the span to hold another.
func (s *Span) Cover(other Span) {
	if !s.Set {
		*s = other
	} else if other.Set {
		s.First, s.Last = min(s.First, other.First), max(s.Last, other.Last)
	}
}

// Within returns the times that two spans share.
func (s Span) Within(other Span) Span {
	shared := SpanOf(max(s.First, other.First), min(s.Last, other.Last))
	shared.Set = shared.Set && s.Set && other.Set
	return shared
}

// Overlaps reports whether two spans share a time.
func (s Span) Overlaps(other Span) bool { return s.Within(other).Set }

// AllTime is the span that holds every time.
var AllTime = SpanOf(math.MinInt64, math.MaxInt64)

// Moved returns the span at a later time. An end that would pass the range of times stays at its edge.
func (s Span) Moved(by int64) Span { return Span{Later(s.First, by), Later(s.Last, by), s.Set} }

// Later adds a duration to a time, and stops at the edges of the range of times.
func Later(at, by int64) int64 {
	switch later := at + by; {
	case by > 0 && later < at:
		return math.MaxInt64
	case by < 0 && later > at:
		return math.MinInt64
	default:
		return later
	}
}

// mostNames keeps an extent small, and quick to add to.
const mostNames = 32

// Names is a few keys or shots, or stands for any once there are too many to list.
type Names struct {
	List []string `json:"list,omitempty"`
	Many bool     `json:"many,omitempty"`
}

// Add puts a name in the set.
func (n *Names) Add(name string) {
	switch {
	case n.Has(name):
	case len(n.List) == mostNames:
		*n = Names{Many: true}
	default:
		n.List = append(n.List, name)
	}
}

// Has reports whether the set may hold a name.
func (n *Names) Has(name string) bool { return n.Many || slices.Contains(n.List, name) }

// Any reports whether the set may hold a name that is wanted.
func (n *Names) Any(wanted func(string) bool) bool {
	return n.Many || slices.ContainsFunc(n.List, wanted)
}

func (n Names) union(other Names) Names {
	if other.Many {
		return other
	}
	n.List = slices.Clip(n.List)
	for _, name := range other.List {
		n.Add(name)
	}
	return n
}

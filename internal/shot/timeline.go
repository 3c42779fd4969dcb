// Package shot knows each machine's shots, and joins samples to them by time.
package shot

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
)

// Moment is one time of a shot, and when that was announced. The later announcement wins.
type Moment struct {
	At        int64 `json:"at"`
	Announced int64 `json:"announced"`
	// Implied marks an end that is only the next shot's start, and so follows its corrections.
	Implied bool `json:"implied,omitempty"`
}

// Text returns the moment's time as routes and events show it, or nil if it is not known.
func (m *Moment) Text() *string {
	if m == nil {
		return nil
	}
	return new(block.FormatTime(m.At))
}

// Shot is a named time window of one machine. Any of its moments may still be unknown.
type Shot struct {
	ID      string  `json:"id"`
	Start   *Moment `json:"start,omitempty"`
	Trigger *Moment `json:"trigger,omitempty"`
	End     *Moment `json:"end,omitempty"`
}

// Zero is the moment that times within the shot count from, or nil.
func (s Shot) Zero() *Moment { return cmp.Or(s.Trigger, s.Start) }

// Over returns when the shot was known to have ended, or 0.
func (s Shot) Over() int64 {
	if s.End == nil {
		return 0
	}
	return max(s.End.At, s.End.Announced)
}

// ended reports whether the shot's end was announced, and is not only the next one's start.
func (s Shot) ended() bool { return s.End != nil && !s.End.Implied }

func (s Shot) opening() *Moment { return cmp.Or(s.Start, s.Trigger) }

// merge returns the shot with whatever is newer in other.
func (s Shot) merge(other Shot) Shot {
	newer := func(known, heard *Moment) *Moment {
		if known == nil || heard != nil && heard.Announced > known.Announced {
			return heard
		}
		return known
	}
	return Shot{other.ID, newer(s.Start, other.Start), newer(s.Trigger, other.Trigger), newer(s.End, other.End)}
}

// FirstAnnounced returns when the earliest of the shot's present moments was announced.
func (s Shot) FirstAnnounced() int64 {
	earliest := s.announced()
	for _, moment := range []*Moment{s.Start, s.Trigger, s.End} {
		if moment != nil {
			earliest = min(earliest, moment.Announced)
		}
	}
	return earliest
}

func (s Shot) announced() (latest int64) {
	for _, moment := range []*Moment{s.Start, s.Trigger, s.End} {
		if moment != nil {
			latest = max(latest, moment.Announced)
		}
	}
	return latest
}

// Span is the times from From up to, but not including, To, and their shot: "" between shots.
type Span struct {
	Shot     string
	From, To int64
}

// Covers reports whether a time is in the span.
func (s Span) Covers(t int64) bool { return s.From <= t && (t < s.To || s.To == math.MaxInt64) }

// Timeline is a machine's shots at one moment. It never changes.
type Timeline struct {
	shots   []Shot
	byID    map[string]Shot
	windows map[string]Span
	places  map[string]int // in shots
	spans   []Span         // disjoint and in order: a shot's span ends where the next one starts
}

// NewTimeline orders shots by their start.
func NewTimeline(byID map[string]Shot) *Timeline {
	t := &Timeline{byID: byID, windows: map[string]Span{}, places: make(map[string]int, len(byID))}
	order := func(s Shot) int64 { return cmp.Or(s.opening(), s.End, &Moment{}).At }
	t.shots = slices.SortedFunc(maps.Values(byID), func(a, b Shot) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.announced(), b.announced()), cmp.Compare(a.ID, b.ID))
	})
	nextStart := int64(math.MaxInt64)
	for i, s := range slices.Backward(t.shots) {
		t.places[s.ID] = i
		if s.opening() == nil {
			continue
		}
		window := Span{s.ID, s.opening().At, nextStart}
		switch {
		case s.End == nil:
		case s.End.Implied && nextStart != math.MaxInt64:
			t.shots[i].End = &Moment{nextStart, s.End.Announced, true}
		case s.End.Implied && s.End.At < window.From: // the shot that ended it is now the earlier of the two
			t.shots[i].End = nil
		default:
			window.To = s.End.At
		}
		t.windows[s.ID] = window
		if window.To = min(window.To, nextStart); window.From < window.To {
			t.spans = append(t.spans, window)
		}
		nextStart = window.From
	}
	slices.Reverse(t.spans)
	return t
}

// Shots returns every shot, earliest first. The caller must not change the slice.
func (t *Timeline) Shots() []Shot { return t.shots }

// Find returns a shot and its window, which is empty while the shot has no start and no trigger.
func (t *Timeline) Find(id string) (s Shot, window Span, known bool) {
	place, known := t.places[id]
	if !known {
		return Shot{}, Span{}, false
	}
	return t.shots[place], t.windows[id], true
}

func (t *Timeline) firstAfter(at int64) int {
	return sort.Search(len(t.spans), func(i int) bool { return t.spans[i].From > at })
}

// At returns the span that a time falls in.
func (t *Timeline) At(at int64) Span {
	next := t.firstAfter(at)
	between := Span{From: math.MinInt64, To: math.MaxInt64}
	if next > 0 {
		if t.spans[next-1].Covers(at) {
			return t.spans[next-1]
		}
		between.From = t.spans[next-1].To
	}
	if next < len(t.spans) {
		between.To = t.spans[next].From
	}
	return between
}

// Opens reports whether a shot begins later than after, and no later than by.
func (t *Timeline) Opens(after, by int64) bool {
	next := t.firstAfter(after)
	return next < len(t.spans) && t.spans[next].From <= by
}

// Split cuts a block wherever its samples pass from one span to another, and visits each part with its shot.
func (t *Timeline) Split(b block.Chunk, visit func(shot string, part block.Chunk) error) error {
	for from := 0; from < b.Rows; {
		span, to := t.At(b.Time(from)), from+1
		if b.Even() {
			to = sort.Search(b.Rows, func(row int) bool { return row > from && !span.Covers(b.Time(row)) })
		}
		for to < b.Rows && span.Covers(b.Time(to)) {
			to++
		}
		if to < b.Rows { // once, and not for each part
			b = block.Chunk{Block: b.Unpack()}
		}
		if err := visit(span.Shot, b.Slice(from, to)); err != nil {
			return err
		}
		from = to
	}
	return nil
}

// LastEnd returns the latest time, up to now, at which a shot was over or was amended after that, or 0.
func (t *Timeline) LastEnd(now int64) (latest int64) {
	for _, s := range t.shots {
		if settled := max(s.Over(), s.announced()); s.End != nil && settled <= now {
			latest = max(latest, settled)
		}
	}
	return latest
}

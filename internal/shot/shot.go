// Package shot knows each machine's shots, and joins samples to them by time.
package shot

import (
	"cmp"
	"math"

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

// Place is the time by which the shot is ordered among the others.
func (s Shot) Place() int64 { return cmp.Or(s.opening(), s.End, &Moment{}).At }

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

// Times returns the span of a shot with its last time included, and no times between shots.
func (s Span) Times() block.Span {
	if s.Shot == "" {
		return block.Span{}
	}
	return block.SpanOf(s.From, s.Last())
}

// Last is the last time in the span.
func (s Span) Last() int64 {
	if s.To == math.MaxInt64 {
		return s.To
	}
	return s.To - 1
}

// Covers reports whether a time is in the span.
func (s Span) Covers(t int64) bool { return s.From <= t && (t < s.To || s.To == math.MaxInt64) }

// CoversLeading counts the times that come before the first that the span does not cover.
func (s Span) CoversLeading(times []int64) int {
	first, last := s.From, s.Last()
	for i, at := range times {
		if at < first || at > last {
			return i
		}
	}
	return len(times)
}

package delivery

import (
	"math"
	"slices"
)

// usual is what the earlier shots give reason to expect of a series.
type usual struct {
	// count is the median of the earlier counts, after scaling to this shot's length, and unscaled is that before.
	count, unscaled int64
	// fixed is set if most of those shots had exactly that count, as from a digitizer with a fixed record length.
	fixed bool
}

// usualOf takes what a series had in earlier shots, and the length of this one.
func usualOf(earlier []showing, length float64) usual {
	if len(earlier) == 0 {
		return usual{}
	}
	u := usual{
		count:    median(earlier, func(s *showing) float64 { return float64(s.count) * s.scaleTo(length) }),
		unscaled: median(earlier, func(s *showing) float64 { return float64(s.count) }),
	}
	same, shortest, longest := 0, math.Inf(1), 0.0
	for _, each := range earlier {
		if each.count == u.unscaled {
			same, shortest, longest = same+1, min(shortest, each.length), max(longest, each.length)
		}
	}
	if same < 2 || 2*same <= len(earlier) {
		return u
	}
	// A series that ran through shots of such different lengths would have had different counts.
	if float64(u.unscaled)*(longest-shortest) > 2*shortest {
		u.count = u.unscaled
	}
	u.fixed = u.count == u.unscaled
	return u
}

func median(earlier []showing, of func(*showing) float64) int64 {
	values := make([]float64, len(earlier))
	for i := range earlier {
		values[i] = of(&earlier[i])
	}
	slices.Sort(values)
	return int64(math.Round(values[len(values)/2]))
}

// scaleTo returns by how much the count would change in a shot of another length. That is 1 unless the series ran from
// the shot's start to its end. A recorder that filled only most of the shot is asked for less, but never for more.
func (s *showing) scaleTo(length float64) float64 {
	const most, all, beyond = 0.5, 0.9, 1.2
	if filled := s.span / s.length; length > 0 && filled >= most && filled <= beyond && (filled >= all || length < s.length) {
		return length / s.length
	}
	return 1
}

// short reports whether a count is much less than usual: under a half of it, or under four fifths of a fixed one.
func (u usual) short(count int64) bool {
	const tooSparse = 8
	switch {
	case u.count < tooSparse, count == u.unscaled:
		return false
	case u.fixed:
		return 5*count < 4*u.count
	}
	return 2*count < u.count
}

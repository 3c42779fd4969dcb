// Package sequence numbers samples and remembers which numbers have been seen.
package sequence

import (
	"maps"
	"slices"
	"sort"
)

// Range is the sample numbers from From up to, but not including, To.
type Range struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// Len is the count of numbers in the range.
func (r Range) Len() uint64 { return r.To - r.From }

// Set holds the numbers seen in one partition, by source. A source's ranges are
// sorted and never touch, so a source that lost nothing has one.
type Set map[string][]Range

// Clone returns a set that can be added to without changing s, even if s is nil.
func (s Set) Clone() Set {
	clone := make(Set, len(s))
	maps.Copy(clone, s)
	for source, ranges := range clone {
		clone[source] = slices.Clone(ranges)
	}
	return clone
}

// Add puts the numbers of r in the set.
func (s Set) Add(source string, r Range) {
	if r.From >= r.To {
		return
	}
	ranges := s[source]
	first := sort.Search(len(ranges), func(i int) bool { return ranges[i].To >= r.From })
	last := first
	for ; last < len(ranges) && ranges[last].From <= r.To; last++ {
		r = Range{min(r.From, ranges[last].From), max(r.To, ranges[last].To)}
	}
	s[source] = slices.Replace(ranges, first, last, r)
}

// Missing returns the parts of r that are not in the set, in order.
func (s Set) Missing(source string, r Range) []Range {
	var missing []Range
	ranges := s[source]
	first := sort.Search(len(ranges), func(i int) bool { return ranges[i].To > r.From })
	for _, seen := range ranges[first:] {
		if seen.From >= r.To {
			break
		}
		if seen.From > r.From {
			missing = append(missing, Range{r.From, seen.From})
		}
		r.From = seen.To
	}
	if r.From < r.To {
		missing = append(missing, r)
	}
	return missing
}

// Contains reports whether every number of r is in the set.
func (s Set) Contains(source string, r Range) bool { return len(s.Missing(source, r)) == 0 }

// Next returns the number after the highest that the set has from source.
func (s Set) Next(source string) uint64 {
	ranges := s[source]
	if len(ranges) == 0 {
		return 0
	}
	return ranges[len(ranges)-1].To
}

// Include adds every number of another set.
func (s Set) Include(other Set) {
	for source, ranges := range other {
		for _, r := range ranges {
			s.Add(source, r)
		}
	}
}

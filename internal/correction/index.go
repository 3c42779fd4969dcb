package correction

import (
	"cmp"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
)

// index finds the steps that may select some samples, however many others there are.
type index struct {
	named map[string][]match
	times spanTree
}

// match is one place of a step.
type match struct {
	*step
	place *place
}

func (x *index) add(s *step, places []place) {
	for i := range places {
		m := match{s, &places[i]}
		if m.place.byTime.Set {
			x.times.items = append(x.times.items, m)
		}
		if m.place.shot == "" {
			continue
		} else if x.named == nil {
			x.named = map[string][]match{}
		}
		x.named[m.place.shot] = append(x.named[m.place.shot], m)
	}
}

// during visits the places whose times overlap a span.
func (x *index) during(span block.Span, visit func(match)) {
	if span.Set {
		x.times.visit(0, len(x.times.items), span, visit)
	}
}

// spanTree is an interval tree in a sorted slice. The middle of each range is the root of that range.
type spanTree struct {
	items []match
	// reach has the latest end below each root.
	reach []int64
}

func (t *spanTree) arrange() {
	slices.SortFunc(t.items, func(a, b match) int { return cmp.Compare(a.place.byTime.First, b.place.byTime.First) })
	t.reach = make([]int64, len(t.items))
	t.measure(0, len(t.items))
}

func (t *spanTree) measure(from, to int) int64 {
	if from == to {
		return math.MinInt64
	}
	root := (from + to) / 2
	t.reach[root] = max(t.items[root].place.byTime.Last, t.measure(from, root), t.measure(root+1, to))
	return t.reach[root]
}

// visit goes through the items of a range that overlap a span.
func (t *spanTree) visit(from, to int, span block.Span, visit func(match)) {
	root := (from + to) / 2
	if from == to || t.reach[root] < span.First {
		return
	}
	t.visit(from, root, span, visit)
	if own := t.items[root].place.byTime; own.First <= span.Last {
		if own.Last >= span.First {
			visit(t.items[root])
		}
		t.visit(root+1, to, span, visit)
	}
}

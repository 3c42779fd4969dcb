package shot

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// plainEntries works out every window from the start, by sorting all the shots.
func plainEntries(shots map[string]Shot) (entries []*entry) {
	for _, s := range shots {
		entries = append(entries, newEntry(s, math.MaxInt64))
	}
	slices.SortFunc(entries, compareStarts)
	nextStart := int64(math.MaxInt64)
	for i, e := range slices.Backward(entries) {
		if entries[i] = newEntry(shots[e.ID], nextStart); e.opening() != nil {
			nextStart = e.place
		}
	}
	return entries
}

func expectEntries(t *testing.T, timeline *Timeline, want []*entry) {
	t.Helper()
	for i, each := range orders {
		ordered := slices.DeleteFunc(slices.Clone(want), func(e *entry) bool { return !each.has(e) })
		slices.SortFunc(ordered, each.compare)
		if got := slices.Collect(timeline.ascending(i, nil)); !slices.EqualFunc(got, ordered, func(a, b *entry) bool { return reflect.DeepEqual(a, b) }) {
			t.Fatalf("order %d has %d shots, which differ from the %d that are right", i, len(got), len(ordered))
		}
	}
	for at := range int64(60) {
		covering := ""
		if i := slices.IndexFunc(want, func(e *entry) bool { return e.window.From < e.spanEnd && e.span().Covers(at) }); i >= 0 {
			covering = want[i].ID
		}
		if span := timeline.At(at); span.Shot != covering || !span.Covers(at) {
			t.Fatalf("%d is in %+v, want the shot %q", at, span, covering)
		}
	}
}

func TestATimelineIsTheSameWhateverAnnouncementsLedToIt(t *testing.T) {
	for seed := range uint64(100) {
		random, timeline, shots := rand.New(rand.NewPCG(seed, 0)), noShots, map[string]Shot{}
		for announced := range int64(40) {
			moment := func() *Moment {
				if random.IntN(2) == 0 {
					return nil
				}
				return &Moment{At: random.Int64N(50), Announced: announced + 1}
			}
			heard := Shot{fmt.Sprint(random.IntN(10)), moment(), moment(), moment()}
			if heard.End != nil {
				heard.End.Implied = random.IntN(2) == 0
			}
			earlier, before := timeline, plainEntries(shots)
			shots[heard.ID] = shots[heard.ID].merge(heard)
			timeline, _ = timeline.with([]Shot{heard})
			expectEntries(t, timeline, plainEntries(shots))
			expectEntries(t, earlier, before) // which a read may still be using
		}
	}
}

package sequence

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestSetAgreesWithAFlagForEachNumber(t *testing.T) {
	const numbers = 200
	testenv.Seeds(t, 300, func(t *testing.T, random *rand.Rand) {
		draw := func() Range {
			from := random.Uint64N(numbers - 20)
			return Range{from, from + random.Uint64N(20)}
		}
		set, flags := Set{}, make([]bool, numbers)
		for range 40 {
			before, added, asked := set.Clone(), draw(), draw()
			untouched := slices.Clone(before["a"])
			set.Add("a", added)
			set.Add("other", draw())
			for n := added.From; n < added.To; n++ {
				flags[n] = true
			}
			if want := runs(flags, Range{0, numbers}, true); !slices.Equal(set["a"], want) {
				t.Fatalf("the set is %v, want %v", set["a"], want)
			}
			if got, want := set.Missing("a", asked), runs(flags, asked, false); !slices.Equal(got, want) {
				t.Fatalf("missing of %v is %v, want %v", asked, got, want)
			}
			if !slices.Equal(before["a"], untouched) {
				t.Fatal("a clone changed with its original")
			}
		}
	})
}

func runs(flags []bool, within Range, wanted bool) (found []Range) {
	for n := within.From; n < within.To; n++ {
		if last := len(found) - 1; flags[n] == wanted && last >= 0 && found[last].To == n {
			found[last].To++
		} else if flags[n] == wanted {
			found = append(found, Range{n, n + 1})
		}
	}
	return found
}

func TestIncludingASetLeavesItsCloneAlone(t *testing.T) {
	original := Set{"a": {{0, 5}, {10, 12}}}
	grown := original.Clone()
	grown.Include(Set{"a": {{5, 10}}, "b": {{3, 4}}})
	if !grown.Contains("a", Range{0, 12}) || original.Contains("a", Range{4, 6}) || grown.Next("b") != 4 || original.Next("b") != 0 {
		t.Errorf("the original is %v, and its clone is %v", original, grown)
	}
}

package block

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

var awkwardRates = []float64{3e6, 16e6, 2.048e6, 44100, 15673.981260163866, 0.1, 7, 1e9 / 1.5, 122.88e6, 999999.7}

func TestElapsedIsTheExactTimeRounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.SampledFrom(awkwardRates).Draw(t, "rate")
		row := rapid.Int64Range(0, int64(rate*86400*365)).Draw(t, "row")
		exact := new(big.Rat).Quo(big.NewRat(row, 1), new(big.Rat).SetFloat64(rate))
		exact.Mul(exact, big.NewRat(1e9, 1))
		miss := new(big.Rat).Sub(exact, big.NewRat(NewClock(rate).Elapsed(row), 1))
		if miss.Abs(miss).Cmp(big.NewRat(1, 2)) > 0 {
			t.Fatalf("off by %s ns", miss.FloatString(3))
		}
	})
}

func TestTimesDoNotDependOnWhereBlocksAreCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.OneOf(rapid.SampledFrom(awkwardRates), rapid.Float64Range(1, 1e8)).Draw(t, "rate")
		first := rapid.Int64Range(0, int64(rate*86400)).Draw(t, "first")
		left := rapid.IntRange(1, 50_000).Draw(t, "rows")
		clock := NewClock(rate)
		for runs := 0; left > 0 && runs < 100; runs++ {
			b := Block{StartNS: clock.Elapsed(first), RateHz: rate, Rows: clock.Run(first, left)}
			for row, got := range b.AppendTimes(nil) {
				if want := clock.Elapsed(first + int64(row)); got != want {
					t.Fatalf("row %d is at %d, want %d", first+int64(row), got, want)
				}
			}
			first, left = first+int64(b.Rows), left-b.Rows
		}
	})
}

func TestFewRunsCoverASpanAtCommonRates(t *testing.T) {
	for _, rate := range []float64{1e6, 3e6, 16e6, 2.048e6, 48000, 44100, 15673.981260163866} {
		clock := NewClock(rate)
		for start := int64(0); start < 1000; start += 37 {
			runs := 0
			for row := start; row < start+50_000; runs++ {
				row += int64(clock.Run(row, int(start+50_000-row)))
			}
			if runs > 32 {
				t.Errorf("%g Hz from row %d: %d runs", rate, start, runs)
			}
		}
	}
}

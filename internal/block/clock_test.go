package block

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

var awkwardRates = []float64{3e6, 16e6, 2.048e6, 44100, 15673.981260163866, 0.1, 7, 1e9 / 1.5, 122.88e6, 999999.7}

func drawRate(random *rand.Rand) float64 {
	if random.IntN(2) == 0 {
		return math.Exp(18 * random.Float64())
	}
	return awkwardRates[random.IntN(len(awkwardRates))]
}

func TestElapsedIsTheExactTimeRoundedEvenAfterAYear(t *testing.T) {
	testenv.Seeds(t, 300, func(t *testing.T, random *rand.Rand) {
		rate := drawRate(random)
		row := random.Int64N(int64(rate * 86400 * 365))
		exact := new(big.Rat).Quo(big.NewRat(row, 1), new(big.Rat).SetFloat64(rate))
		exact.Mul(exact, big.NewRat(1e9, 1))
		miss := new(big.Rat).Sub(exact, big.NewRat(NewClock(rate).Elapsed(row), 1))
		if miss.Abs(miss).Cmp(big.NewRat(1, 2)) > 0 {
			t.Fatalf("row %d at %g Hz is off by %s ns", row, rate, miss.FloatString(3))
		}
	})
}

func TestTimesDoNotDependOnWhereBlocksAreCut(t *testing.T) {
	testenv.Seeds(t, 200, func(t *testing.T, random *rand.Rand) {
		rate := drawRate(random)
		clock, first, left := NewClock(rate), random.Int64N(int64(rate*86400)), 1+random.IntN(20_000)
		for left > 0 {
			b := Block{StartNS: clock.Elapsed(first), RateHz: rate, Rows: clock.Run(first, left)}
			from := random.IntN(b.Rows)
			for row, got := range b.Slice(from, b.Rows).AppendTimes(b.Slice(0, from).AppendTimes(nil)) {
				if want := clock.Elapsed(first + int64(row)); got != want {
					t.Fatalf("row %d at %g Hz is at %d, want %d", first+int64(row), rate, got, want)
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

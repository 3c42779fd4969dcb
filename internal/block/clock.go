package block

import (
	"math"
	"math/big"
	"math/bits"
)

// The rates that a block can have, in samples a second. Above the highest, times would repeat.
const (
	MinRateHz = 1e-3
	MaxRateHz = 1e9
)

// Offset returns the nanoseconds from a block's start to one of its rows, by the
// formula that every reader uses. Halves round to even, as in Python and NumPy.
func Offset(row int, rateHz float64) int64 {
	return int64(math.RoundToEven(float64(row) * 1e9 / rateHz))
}

func wholePeriod(rateHz float64) bool { return math.Mod(1e9, rateHz) == 0 }

func fillTimes(times []int64, start int64, rateHz float64) {
	if !wholePeriod(rateHz) {
		for row := range times {
			times[row] = start + Offset(row, rateHz)
		}
		return
	}
	period := int64(1e9 / rateHz)
	for row := range times {
		times[row] = start
		start += period
	}
}

// Clock gives each row of a burst its time, in exact arithmetic, so that no error accumulates.
type Clock struct {
	rateHz float64
	// The period is whole + numerator/denominator nanoseconds.
	whole, numerator, denominator uint64
}

// NewClock returns the clock of a rate between MinRateHz and MaxRateHz.
func NewClock(rateHz float64) Clock {
	period := new(big.Rat).Quo(big.NewRat(1e9, 1), new(big.Rat).SetFloat64(rateHz))
	whole, rest := new(big.Int).QuoRem(period.Num(), period.Denom(), new(big.Int))
	return Clock{rateHz, whole.Uint64(), rest.Uint64(), period.Denom().Uint64()}
}

// Whole reports whether the period is a whole number of nanoseconds.
func (c Clock) Whole() bool { return c.numerator == 0 }

// Elapsed returns the nanoseconds from a burst's first row to the given one.
func (c Clock) Elapsed(row int64) int64 { return int64(c.round(c.exact(row))) }

func (c Clock) exact(row int64) (whole, fraction uint64) {
	high, low := bits.Mul64(uint64(row), c.numerator)
	carry, fraction := bits.Div64(high, low, c.denominator)
	return uint64(row)*c.whole + carry, fraction
}

func (c Clock) round(whole, fraction uint64) uint64 {
	if 2*fraction+whole&1 > c.denominator {
		return whole + 1
	}
	return whole
}

// Run returns how many of the given rows, from first on, to put in one block.
//
// A block's start is a whole nanosecond, so where the period is not, Offset can
// round the other way than Elapsed, and a sample's time would depend on where
// its block began. A run ends before that happens, at a row from which the next
// one reaches far, so that a few runs cover any span.
func (c Clock) Run(first int64, rows int) int {
	if c.Whole() {
		return rows
	}
	reach, roundest := c.agreement(first, rows)
	if reach == rows {
		return rows
	}
	afterReach, _ := c.agreement(first+int64(reach), rows-reach)
	afterRoundest, _ := c.agreement(first+int64(roundest), rows-roundest)
	if roundest+afterRoundest > reach+afterReach {
		return roundest
	}
	return reach
}

// agreement counts the rows from first on whose Offset agrees with Elapsed. It
// also finds, up to the first that does not, the row nearest to a whole nanosecond.
func (c Clock) agreement(first int64, rows int) (reach, roundest int) {
	whole, fraction := c.exact(first)
	start := c.round(whole, fraction)
	least := uint64(math.MaxUint64)
	for row := 1; row < rows; row++ {
		whole, fraction = whole+c.whole, fraction+c.numerator
		if fraction >= c.denominator {
			whole, fraction = whole+1, fraction-c.denominator
		}
		rounded := c.round(whole, fraction)
		// Halves round to even, so an even nanosecond is the better start.
		if distance := 2*min(fraction, c.denominator-fraction) + rounded&1; distance <= least {
			roundest, least = row, distance
		}
		if int64(rounded-start) != Offset(row, c.rateHz) {
			return row, roundest
		}
	}
	return rows, roundest
}

package block

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"
)

// FormatTime writes nanoseconds as RFC 3339 in UTC, with nine digits.
func FormatTime(ns int64) string { return string(appendTime(nil, ns)) }

func appendTime(dst []byte, ns int64) []byte {
	return time.Unix(0, ns).UTC().AppendFormat(dst, timeLayout)
}

// ParseTime reads RFC 3339, or integer nanoseconds that pass CheckBareCount.
func ParseTime(text string) (int64, error) {
	if ns, err := strconv.ParseInt(text, 10, 64); err == nil {
		return ns, CheckBareCount(ns)
	}
	parsed, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a time: give RFC 3339 with a zone, as in 2025-03-01T12:00:00.5Z, or integer nanoseconds", text)
	}
	return Nanoseconds(parsed)
}

// Nanoseconds returns a time as a sample has it.
func Nanoseconds(at time.Time) (int64, error) {
	ns := at.UnixNano()
	if !time.Unix(0, ns).Equal(at) {
		return 0, fmt.Errorf("%s is outside the years 1678 to 2261, which 64-bit nanoseconds span", at.Format(time.RFC3339Nano))
	}
	return ns, nil
}

// ParseTimeIn is ParseTime for a sender who has declared the unit of its numbers, which may then have a fraction. With a unit of 0, none is declared.
func ParseTimeIn(text string, unit time.Duration) (int64, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || unit == 0 {
		return ParseTime(text)
	} else if !(math.Abs(number*float64(unit)) < 9.2e18) {
		return 0, fmt.Errorf("%.64s in units of %s is outside the years 1678 to 2261, which 64-bit nanoseconds span", text, unit)
	}
	return Elapsed(&Scalar{Text: []byte(text), Number: number}, unit), nil
}

// Elapsed returns a number of some unit in nanoseconds, which must fit. It is exact, although a float is not for a count since 1970.
func Elapsed(value *Scalar, unit time.Duration) int64 {
	const exactBelow = 1 << 50
	if ns := value.Number * float64(unit); math.Abs(ns) < exactBelow {
		return int64(math.Round(ns))
	} else if whole, err := strconv.ParseInt(string(value.Text), 10, 64); err == nil {
		return whole * int64(unit)
	}
	exact, ok := new(big.Rat).SetString(string(value.Text))
	if !ok {
		return int64(value.Number * float64(unit))
	}
	ns, _ := strconv.ParseInt(exact.Mul(exact, big.NewRat(int64(unit), 1)).FloatString(0), 10, 64) // it fits
	return ns
}

// A recent date lies between the start of 2002 and three years from now. No count in a coarser unit than nanoseconds reaches the third bound.
const (
	firstRecentSecond = 1_009_843_200
	recentAhead       = 3 * 365 * 24 * time.Hour
	beyondBareCounts  = 1e16
)

// CheckBareCount refuses a count with no declared unit that is a recent date in seconds, milliseconds or microseconds.
// As nanoseconds it lies in January 1970, which nobody means. A device that counts from its own start must declare its unit.
func CheckBareCount(count int64) error {
	if count >= beyondBareCounts || count < firstRecentSecond {
		return nil
	}
	return checkCoarserUnits(count)
}

func checkCoarserUnits(count int64) error {
	seconds, latest := count, time.Now().Add(recentAhead).Unix()
	for _, unit := range []string{"seconds", "milliseconds", "microseconds"} {
		if seconds >= firstRecentSecond && seconds <= latest {
			return fmt.Errorf("the time %d has no declared unit, and is in 1970 as nanoseconds but on %s as %s", count, time.Unix(seconds, 0).UTC().Format(time.DateOnly), unit)
		}
		seconds /= 1000
	}
	return nil
}

package block

import (
	"fmt"
	"math"
	"math/big"
	"slices"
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

// A recent date lies between the start of 2002 and three years from now. None that is not in nanoseconds reaches the third bound.
const (
	firstRecentSecond = 1_009_843_200
	recentAhead       = 3 * 365 * 24 * time.Hour
	beyondBareCounts  = 7e17
)

// CheckBareCount refuses a count with no declared unit that is a recent date in a coarser unit, in the ticks of Windows or .NET, or as its digits.
// As nanoseconds it lies decades back, which hardly anybody means. A device that counts from its own start must declare its unit.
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
	const ticksPerSecond, windowsTo1970, dotNetTo1970 = 10_000_000, 11_644_473_600, 62_135_596_800
	for _, other := range [...]struct {
		seconds int64
		form    string
	}{{count/ticksPerSecond - windowsTo1970, "a Windows file time"}, {count/ticksPerSecond - dotNetTo1970, ".NET ticks"}, {spelledBy(count), "the digits of a date"}} {
		if other.seconds >= firstRecentSecond && other.seconds <= latest {
			return fmt.Errorf("the time %d has no declared unit, and is in %d as nanoseconds but on %s as %s, which must be converted",
				count, time.Unix(0, count).UTC().Year(), time.Unix(other.seconds, 0).UTC().Format(time.DateOnly), other.form)
		}
	}
	return nil
}

// spelledBy returns the seconds of a count such as 20260304050607, which may end at the minute or the millisecond, or else 0.
func spelledBy(count int64) int64 {
	const layout = "200601021504"
	digits := strconv.FormatInt(count, 10)
	if !slices.Contains([]int{12, 14, 17}, len(digits)) {
		return 0
	}
	at, _ := time.Parse(layout, digits[:len(layout)]) // what is no date gives one that is not recent
	return at.Unix()
}

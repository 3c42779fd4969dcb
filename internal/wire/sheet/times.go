package sheet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/decimal"
)

// timer returns a row's time. Count is how many rows of its series came before.
type timer func(row *Row, count int64) (int64, error)

// A count from 1970 that gives less than this, in 1973, is taken for one from some other start.
const earliestEpoch = 1e17

// planTimes works out how rows get their times. It leaves none where they take their arrival.
func (r *Reader) planTimes() (err error) {
	o, times := r.options, r.timeColumn
	if o.Rate != 0 && (o.Rate < block.MinRateHz || o.Rate > block.MaxRateHz || math.IsNaN(o.Rate)) {
		return fmt.Errorf("--rate is between %g and %g rows a second", block.MinRateHz, block.MaxRateHz)
	}
	var texts [][]byte
	if times != nil {
		texts = r.grid.readings(times.index)
	}
	switch {
	case times != nil && times.scale != 1:
		err = fmt.Errorf("%s has the times, whose unit is given by --time-unit and not by --scale", times)
	case len(texts) == 0 && o.Rate == 0 && o.Posted && o.Start == nil:
	case len(texts) == 0 && o.Rate == 0 && len(r.grid.sample) > 0:
		err = errors.New("no column has times: name one with --column NAME=time, or give --start and --rate")
	case len(texts) == 0 && o.Rate == 0:
	case len(texts) == 0:
		err = r.planRate(nil)
	case 2*countFunc(texts, func(text []byte) bool { return isDate(text) || !isNumber(text) }) > len(texts):
		err = r.planDates(texts)
	case r.dateColumn != nil:
		err = fmt.Errorf("%s has dates, and %s numbers that are no time of day: --ignore one of them", r.dateColumn, times)
	case o.Rate != 0 && timeUnits[symbolOf(times.unit)] == 0 && !slices.ContainsFunc(texts, isFractional):
		err = r.planRate(times)
	case o.Rate != 0:
		err = fmt.Errorf("%s has times, so leave out --rate, or --ignore that column", times)
	default:
		err = r.planNumbers(texts)
	}
	return err
}

func countFunc(texts [][]byte, is func([]byte) bool) int {
	return len(texts) - len(slices.DeleteFunc(slices.Clone(texts), is))
}

func isFractional(text []byte) bool {
	_, digits := decimal.Digits(0, text)
	return bytes.ContainsAny(text[digits:], ".,eE")
}

func (r *Reader) zero(need string) (int64, error) {
	zero := cmp.Or(r.options.Start, r.options.Trigger)
	if zero == nil {
		return 0, fmt.Errorf("%s: give --start TIME, or --shot with a shot that has been announced", need)
	}
	r.note("times count from %s", block.FormatTime(*zero))
	return *zero, nil
}

// planRate counts rows, or takes their numbers from a column.
func (r *Reader) planRate(indexes *column) error {
	zero, err := r.zero("--rate needs the time of row 0")
	clock := block.NewClock(r.options.Rate)
	r.counts = indexes == nil
	if indexes != nil {
		r.note("%s numbers the rows, at %g a second", indexes, r.options.Rate)
	}
	r.timer = func(row *Row, count int64) (_ int64, err error) {
		if indexes != nil {
			if count, err = strconv.ParseInt(string(row.cell(indexes.index).Text), 10, 64); err != nil {
				return 0, fmt.Errorf("%s: %.64q is no number of a row", indexes, row.cell(indexes.index).Text)
			}
		}
		if math.Abs(float64(zero)+float64(count)*1e9/r.options.Rate) >= math.MaxInt64 {
			return 0, errOutOfRange
		} else if count < 0 {
			return zero - clock.Elapsed(-count), nil
		}
		return zero + clock.Elapsed(count), nil
	}
	return err
}

var errOutOfRange = errors.New("the time is outside the years 1678 to 2261: see --time-unit")

func (r *Reader) planDates(texts [][]byte) (err error) {
	o, times, day := r.options, r.timeColumn, r.dateColumn
	if o.Start != nil || o.Rate != 0 {
		return fmt.Errorf("%s has dates, so leave out --start and --rate, or --ignore that column", times)
	}
	reader := dates{order: o.DateOrder}
	if zone := cmp.Or(o.Zone, map[string]string{"utc": "UTC", "gmt": "UTC"}[fold(times.unit)]); zone != "" {
		if reader.zone, err = parseZone(zone); err != nil {
			return err
		}
	}
	if day != nil {
		texts = r.grid.readings(day.index)
	}
	if o.DateOrder == "" {
		reader.learnOrder(texts)
	} else if !slices.Contains(dateOrders, o.DateOrder) {
		return fmt.Errorf("--date-order is one of %v", dateOrders)
	}
	if reader.order != "" {
		r.note("dates are in the order %s", reader.order)
	}
	zoneless := o.Zone != "" && r.grid.zoneless[times.index]
	r.timer = func(row *Row, _ int64) (int64, error) {
		text := string(row.cell(times.index).Text)
		if zoneless {
			text = strings.TrimSuffix(text, "Z")
		}
		if day != nil {
			text = string(row.cell(day.index).Text) + " " + text
		}
		at, err := reader.parse(text)
		if err != nil {
			// Rows of one table may differ, as JSON's can.
			if at, err := strconv.ParseInt(text, 10, 64); err == nil && at >= earliestEpoch {
				return at, nil
			}
			return 0, fmt.Errorf("the time %.64q: %w", text, err)
		}
		return at, nil
	}
	return nil
}

func (r *Reader) planNumbers(texts [][]byte) error {
	o, times := r.options, r.timeColumn
	first, _ := r.numbers.parse(texts[slices.IndexFunc(texts, numberLike.Match)])
	unit, err := r.timeUnit(texts, math.Abs(first.Number))
	if err != nil {
		return err
	}
	var zero int64
	switch epochal := math.Abs(first.Number)*float64(unit) >= earliestEpoch; {
	case epochal && o.Start != nil:
		return fmt.Errorf("%s counts from 1970, so leave out --start", times)
	case epochal:
	case unit == time.Nanosecond && o.Start == nil && (o.TimeUnit != "" || times.unit == ""):
		if !o.Posted && o.TimeUnit == "" {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s was taken as nanoseconds since 1970; if it is not, give --time-unit and --start", times))
		}
	default:
		if zero, err = r.zero(fmt.Sprintf("%s has times that count from an unknown start", times)); err != nil {
			return err
		}
	}
	r.note("%s is in units of %s", times, unit)
	latestCount := uint64(9e18 / unit)
	r.timer = func(row *Row, _ int64) (int64, error) {
		text := row.cell(times.index).Text
		if count, digits := decimal.Digits(0, text); digits == len(text) && digits > 0 && digits <= decimal.MostDigits && zero == 0 && count < latestCount {
			return int64(count) * int64(unit), nil // a whole count since 1970, as most are
		}
		value, err := r.numbers.parse(text)
		if err != nil || value.Kind == block.Words {
			return 0, fmt.Errorf("the time %.64q is no number", text)
		} else if math.Abs(value.Number*float64(unit)) > 9.2e18 || math.Abs(float64(zero)+value.Number*float64(unit)) > 9.2e18 {
			return 0, errOutOfRange
		}
		return zero + nanoseconds(&value, unit), nil
	}
	return nil
}

func (r *Reader) timeUnit(texts [][]byte, size float64) (time.Duration, error) {
	o, times := r.options, r.timeColumn
	whole := !slices.ContainsFunc(texts, isFractional)
	nowIn := func(unit float64) bool { return size*unit > 5e17 && size*unit < 5e18 }
	switch given := cmp.Or(o.TimeUnit, times.unit); {
	case timeUnits[symbolOf(given)] > 0:
		return timeUnits[symbolOf(given)], nil
	case o.TimeUnit != "":
		return 0, errors.New("--time-unit is ns, us, ms, s, min, h or d")
	case given != "" && fold(given) != "utc" && !isMissing([]byte(given)):
		return 0, fmt.Errorf("%s is in %.32q, which is no unit of time: give --rate if it numbers the rows, or else --time-unit", times, given)
	case whole && (o.Posted && o.Start == nil || size >= earliestEpoch):
		return time.Nanosecond, nil
	case nowIn(1e9) || nowIn(1e6) || nowIn(1e3) || nowIn(1):
		return 0, fmt.Errorf("%s looks like a count since 1970, as in %.32s, and has no unit: give --time-unit s, ms, us or ns", times, texts[0])
	case !whole:
		return time.Second, nil
	case o.Start == nil && o.Trigger == nil && fold(times.name) == "time":
		return time.Nanosecond, nil
	}
	return 0, fmt.Errorf("%s has whole numbers and no unit: give --time-unit, or --rate if it numbers the rows", times)
}

// nanoseconds is exact, although a float is not for a count since 1970.
func nanoseconds(value *block.Scalar, unit time.Duration) int64 {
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
	ns, _ := strconv.ParseInt(exact.Mul(exact, big.NewRat(int64(unit), 1)).FloatString(0), 10, 64) // its range has been checked
	return ns
}

package sheet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/decimal"
)

// timer returns a row's time. Count is how many rows of its series came before.
type timer func(row *Row, count int64) (int64, error)

var errOutOfRange = errors.New("the time is outside the years 1678 to 2261: see --time-unit")

// planTimes works out how rows get their times.
func (r *Reader) planTimes() error {
	if rate := r.options.Rate; rate != 0 && (rate < block.MinRateHz || rate > block.MaxRateHz || math.IsNaN(rate)) {
		return fmt.Errorf("--rate is between %g and %g rows a second, since times are whole nanoseconds", block.MinRateHz, block.MaxRateHz)
	}
	for _, t := range r.timings {
		if err := r.planTiming(t); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) planTiming(t *timing) error {
	o, times := r.options, t.column
	var texts [][]byte
	if times != nil {
		texts = r.grid.readings(times.index)
	}
	switch {
	case times != nil && times.scale != 1:
		return fmt.Errorf("%s has the times, whose unit is given by --time-unit and not by --scale", times)
	case times == nil && len(t.parts) > 0:
		return r.planDates(t)
	case len(texts) == 0 && len(r.timings) > 1:
		t.read = func(*Row, int64) (int64, error) { return 0, fmt.Errorf("%s has no times in its first rows", times) }
		return nil
	case len(texts) == 0 && o.Rate == 0 && (o.Posted && o.Start == nil || len(r.grid.sample) == 0):
		return nil
	case len(texts) == 0 && o.Rate == 0:
		return fmt.Errorf("no column has times: name one with --column NAME=time, or give --start and %s", r.rateFlag())
	case len(texts) == 0:
		return r.planRate(t, nil)
	case 2*countFunc(texts, func(text []byte) bool { return isDate(text) || !isNumber(text) }) > len(texts):
		return r.planDates(t)
	case o.TimeUnit == "" && (r.holdsBareDates(times) || t.date != nil && r.holdsTimesOfDay(times, t.date)):
		return r.planDates(t)
	case t.date != nil && durationOf(o.TimeUnit) > 0:
		return r.planSinceMidnight(t)
	case t.date != nil:
		return fmt.Errorf("%s has dates, and %s numbers that are no time of day: if they count from midnight, give their --time-unit, which is d for a fraction of the day, and else --ignore %s",
			t.date, times, r.flagFor(t.date, ""))
	case o.Rate != 0 && durationOf(times.unit) == 0 && !slices.ContainsFunc(texts, isFractional) && len(t.parts) == 0:
		return r.planRate(t, times)
	case o.Rate != 0:
		return fmt.Errorf("%s has times, so leave out --rate; if it has readings, give --channel %s", times, r.flagFor(times, ""))
	}
	return r.planNumbers(t, texts)
}

func countFunc(texts [][]byte, is func([]byte) bool) int {
	return len(texts) - len(slices.DeleteFunc(slices.Clone(texts), is))
}

func isFractional(text []byte) bool {
	_, digits := decimal.Digits(0, text)
	return bytes.ContainsAny(text[digits:], ".,eEdD")
}

func (r *Reader) zero(need string) (int64, error) {
	zero := cmp.Or(r.options.Start, r.options.Trigger)
	if zero == nil && r.options.NoTrigger != nil {
		return 0, fmt.Errorf("%s, and the shot's trigger is not known (%w): give --start TIME", need, r.options.NoTrigger)
	} else if zero == nil {
		return 0, fmt.Errorf("%s: give --start TIME, or --shot with a shot that has been announced", need)
	}
	r.note("times count from %s", block.FormatTime(*zero))
	return *zero, nil
}

// dateText returns a function that spells a row's date and time of day, from however many columns they are in.
func (r *Reader) dateText(t *timing) func(*Row) string {
	cell := func(row *Row, c *column) string { return string(row.cell(c.index).Text) }
	switch {
	case t.column == nil:
		return func(row *Row) string {
			return cell(row, t.parts[0].column) + "-" + cell(row, t.parts[1].column) + "-" + cell(row, t.parts[2].column)
		}
	case t.date != nil:
		return func(row *Row) string {
			date := cell(row, t.date)
			if parts := datePattern.FindStringSubmatch(date); parts != nil && strings.Trim(parts[8], "0:.") == "" {
				date = strings.TrimRight(strings.TrimSuffix(date, parts[8]), "T_, ")
			}
			clock := cell(row, t.column)
			if parts := timeOfDay.FindStringSubmatch(clock); parts != nil {
				clock = clock[len(parts[1]):]
			}
			return date + " " + cmp.Or(clock, "?")
		}
	case r.options.Zone != "" && r.grid.zoneless[t.column.index]:
		return func(row *Row) string { return strings.TrimSuffix(cell(row, t.column), "Z") }
	}
	return func(row *Row) string { return cell(row, t.column) }
}

var zoneInHeading = regexp.MustCompile(`(?i)(?:^|[^a-z])(?:utc|gmt) ?(?:([-+])(\d\d?):?(\d\d)?)?(?:$|[^-+a-z\d])`)

// zoneOf returns the zone that a column's heading or unit names, or "".
func zoneOf(c *column) string {
	switch parts := zoneInHeading.FindStringSubmatch(c.heading + ";" + c.unit); {
	case parts == nil:
		return ""
	case parts[1] == "":
		return "UTC"
	default:
		return fmt.Sprintf("%s%02d:%02d", parts[1], number(parts[2]), number(parts[3]))
	}
}

// planSinceMidnight adds a column of numbers to the start of a column's dates.
func (r *Reader) planSinceMidnight(t *timing) error {
	reader, err := r.newDates(t)
	unit := durationOf(r.options.TimeUnit)
	t.read = func(row *Row, _ int64) (int64, error) {
		value, err := r.numbers.parse(row.cell(t.column.index).Text)
		if length := value.Number * float64(unit); err != nil || value.Kind == block.Words || length < 0 || length > float64(dayLength) {
			return 0, fmt.Errorf("%s: %.64q is not within a day, in %s", t.column, row.cell(t.column.index).Text, r.options.TimeUnit)
		}
		return reader.parse(string(row.cell(t.date.index).Text), time.Duration(block.Elapsed(&value, unit)), row)
	}
	return err
}

func (r *Reader) newDates(t *timing) (d *dates, err error) {
	o, d := r.options, &dates{order: "ymd"}
	zone := o.Zone
	if t.column != nil {
		stated := zoneOf(t.column)
		if d.order, zone = o.DateOrder, cmp.Or(zone, stated); stated != "" && zone != stated {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s names the zone %s, and --zone %s is used in its place", t.column, stated, zone))
		}
		if o.DateOrder == "" {
			d.learnOrder(r.grid.readings(cmp.Or(t.date, t.column).index))
		} else if !slices.Contains(dateOrders, o.DateOrder) {
			return nil, fmt.Errorf("--date-order is one of %v", dateOrders)
		}
		if d.order != "" {
			r.note("dates are in the order %s", d.order)
		}
	}
	if zone != "" {
		r.note("dates that name no zone are in %s", zone)
		d.zone, err = r.newZone(zone)
	}
	return d, err
}

func (r *Reader) planDates(t *timing) error {
	if main := cmp.Or(t.date, t.column); main != nil && t.date == nil && r.mostly(main, timeOfDay.Match) {
		return fmt.Errorf("%s has times of day, and no column has their date: add one", main)
	} else if main == nil && (r.options.Start != nil || r.options.Rate != 0) {
		return fmt.Errorf("%s and the columns after it have dates, so leave out --start and --rate", t.parts[0].column)
	} else if r.options.Start != nil || r.options.Rate != 0 {
		return fmt.Errorf("%s has dates, so leave out --start and --rate", main)
	}
	within := map[int]time.Duration{secondPart: time.Minute, firstFraction: time.Second}[r.firstLackingPart(t)]
	if within = cmp.Or(within, dayLength); len(t.parts) > 0 {
		if err := r.checkParts(t, within); err != nil {
			return err
		}
	}
	reader, err := r.newDates(t)
	spell := r.dateText(t)
	t.read = func(row *Row, _ int64) (int64, error) {
		text := spell(row)
		if t.half != nil {
			text += " " + cmp.Or(string(row.cell(t.half.index).Text), "?")
		}
		finer, err := r.sumParts(t, row, within)
		if err != nil {
			return 0, err
		}
		at, err := reader.parse(text, finer, row)
		if err != nil {
			// Rows of one table may differ, as JSON's can.
			if at, err := strconv.ParseInt(text, 10, 64); err == nil && at >= earliestEpoch {
				return at, nil
			}
			return 0, fmt.Errorf("the time %.64q: %w", text, err)
		}
		return at, nil
	}
	return err
}

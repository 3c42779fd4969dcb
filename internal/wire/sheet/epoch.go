package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/decimal"
)

// Times that are numbers count some unit from some zero. Either may be unknown.

// A count that gives less than this, which is three years, is taken for one from a recording's start and not from an epoch.
const earliestEpoch = 1e17

// decades is how far from today a count since 1970 may land before `send` asks for its zero. Today's count from EPICS's epoch is just further.
const decades = 20 * 365 * dayLength

// epoch is a common way to write a date as a number.
type epoch struct{ unit, zero, users string }

var epochs = []epoch{
	{"s", "1970-01-01", "Unix"}, {"ms", "1970-01-01", "Unix"}, {"us", "1970-01-01", "Unix"}, {"ns", "1970-01-01", "Unix"},
	{"s", "1904-01-01", "LabVIEW"}, {"s", "1990-01-01", "EPICS"}, {"d", "1899-12-30", "a spreadsheet"}, {"d", "1858-11-17", "a modified Julian date"},
}

// adviseEpochs lists the flags under which a count is a date of the last decades, or returns "". The unit is 0 if it is not known.
func adviseEpochs(count float64, unit time.Duration) string {
	var advice []string
	for _, each := range epochs {
		zero, _ := time.Parse(time.DateOnly, each.zero)
		seconds := float64(zero.Unix()) + count*durationOf(each.unit).Seconds()
		if age := float64(time.Now().Unix()) - seconds; age > -365*dayLength.Seconds() && age < decades.Seconds() && (unit == 0 || unit == durationOf(each.unit)) {
			flags := "--time-unit " + each.unit
			if zero.Unix() != 0 {
				flags += " --start " + zero.Format(time.RFC3339)
			}
			advice = append(advice, fmt.Sprintf("%s if it is %s, as %s counts", flags, time.Unix(int64(seconds), 0).UTC().Format("2006-01-02 15:04"), each.users))
		}
	}
	return strings.Join(advice, ", or ")
}

// counting is how one column's numbers become times.
type counting struct {
	*Reader
	times *column
	unit  time.Duration
	zero  int64
	// bare is set if nothing states the unit, and the zero is 1970.
	bare bool
	// Times must lie between earliest and latest.
	earliest, latest int64
	// lastNumber and lastTime are of the row before.
	lastNumber float64
	lastTime   int64
}

func (r *Reader) planNumbers(t *timing, texts [][]byte) (err error) {
	first, _ := r.numbers.parse(texts[slices.IndexFunc(texts, isNumber)])
	c := &counting{Reader: r, times: t.column, earliest: math.MinInt64, latest: math.MaxInt64, lastNumber: math.NaN()}
	if err = c.findUnit(texts, first.Number); err == nil {
		err = c.findZero(first.Number)
	}
	if err == nil && len(t.parts) > 0 {
		err = r.checkParts(t, c.unit)
	}
	if err != nil {
		return err
	}
	t.column.unit = cmp.Or(r.options.TimeUnit, t.column.unit, strings.TrimPrefix(c.unit.String(), "1"))
	r.note("%s is in %s", t.column, t.column.unit)
	t.read = c.read
	var local *zone
	if c.unit == dayLength && r.options.Zone != "" { // a spreadsheet counts the days of its own clock
		r.note("its days are those of %s", r.options.Zone)
		local, err = r.newZone(r.options.Zone)
	}
	if local != nil || len(t.parts) > 0 {
		t.read = func(row *Row, count int64) (int64, error) {
			at, err := c.read(row, count)
			finer, partErr := r.sumParts(t, row, c.unit)
			if err = cmp.Or(err, partErr); err != nil || local == nil {
				return at + int64(finer), err
			}
			return local.resolve(time.Unix(0, at).UTC().Add(finer), row)
		}
	}
	return err
}

func (c *counting) findUnit(texts [][]byte, first float64) error {
	o, times := c.options, c.times
	whole := !slices.ContainsFunc(texts, isFractional)
	switch given, advice := cmp.Or(o.TimeUnit, times.unit), adviseEpochs(first, 0); {
	case durationOf(given) > 0:
		c.unit = durationOf(given)
	case o.TimeUnit != "":
		return errors.New("--time-unit is ns, us, ms, s, min, h or d")
	case given != "" && fold(given) != "utc" && !isMissing([]byte(given)):
		return fmt.Errorf("%s is in %.32q, which is no unit of time that is known: if it numbers the rows give %s, and else --time-unit", times, given, c.rateFlag())
	case whole && (o.Posted && o.Start == nil || math.Abs(first) >= earliestEpoch):
		c.unit, c.bare = time.Nanosecond, true
	case advice != "":
		return fmt.Errorf("%s has numbers such as %.32s, and no unit: give %s; or else its own --time-unit and --start", times, texts[0], advice)
	case !whole && math.Abs(first)*1e9 < earliestEpoch && (o.Start == nil || *o.Start > 0):
		c.unit = time.Second
	case !whole:
		return fmt.Errorf("%s counts from an epoch, and has no unit: give --time-unit", times)
	default:
		return fmt.Errorf("%s has whole numbers and no unit: give --time-unit, or %s if it numbers the rows", times, c.rateFlag())
	}
	return nil
}

func (c *counting) findZero(first float64) (err error) {
	o, now := c.options, time.Now().UnixNano()
	switch length := first * float64(c.unit); {
	case o.Start != nil && *o.Start != 0 && math.Abs(length-float64(now)) < float64(decades) && float64(*o.Start)+length > float64(now)+float64(decades):
		return fmt.Errorf("%s counts from 1970, and would lie decades ahead if it counted from --start: leave that out", c.times)
	case o.Start != nil, math.Abs(length) < earliestEpoch && (!o.Posted || c.unit != time.Nanosecond):
		c.zero, err = c.Reader.zero(fmt.Sprintf("%s has times that count from an unknown start", c.times))
		c.bare = c.bare && c.zero == 0
	case !o.Posted:
		c.earliest, c.latest = now-int64(decades), now+int64(decades)
		if math.Abs(length-float64(now)) > float64(decades) {
			return fmt.Errorf("%s: %w", c.times, c.farOff(first))
		}
		fallthrough
	default:
		c.note("times count from 1970")
	}
	return err
}

func (c *counting) farOff(count float64) error {
	const secondsPerYear = 365.2425 * 86400
	year := 1970 + math.Floor(count*c.unit.Seconds()/secondsPerYear)
	remedy := "--start with what it counts from"
	if advice := adviseEpochs(count, 0); advice != "" {
		remedy = advice
	}
	return fmt.Errorf("counted from 1970, the time is in the year %.0f: give %s. If that year is right, say so with --start 1970-01-01T00:00:00Z", year, remedy)
}

func (c *counting) read(row *Row, _ int64) (at int64, err error) {
	text := row.cell(c.times.index).Text
	if count, digits := decimal.Digits(0, text); digits == len(text) && digits > 0 && digits <= decimal.MostDigits && c.zero == 0 && count < uint64(9e18/c.unit) {
		at = int64(count) * int64(c.unit) // a whole count since 1970, as most are
	} else if at, err = c.readAny(text); err != nil {
		return 0, err
	}
	if c.bare && at < earliestEpoch {
		if err := block.CheckBareCount(at); err != nil {
			return 0, fmt.Errorf("%w: give --time-unit, and one unit in all rows", err)
		}
	}
	if at < c.earliest || at > c.latest {
		return 0, c.farOff(float64(at) / float64(c.unit))
	}
	return at, nil
}

func (c *counting) readAny(text []byte) (int64, error) {
	const noise = 1e-3 // of a nanosecond, as sums of floats have it
	value, err := c.numbers.parse(text)
	if err != nil || value.Kind == block.Words {
		return 0, fmt.Errorf("the time %.64q is no number", text)
	} else if length := value.Number * float64(c.unit); math.Abs(length) > 9.2e18 || math.Abs(float64(c.zero)+length) > 9.2e18 {
		return 0, errOutOfRange
	}
	at := c.zero + block.Elapsed(&value, c.unit)
	if at == c.lastTime && math.Abs(value.Number-c.lastNumber)*float64(c.unit) > noise {
		return 0, &LayoutError{fmt.Errorf("the time %.64q is less than a nanosecond from the one before, and times are whole nanoseconds: "+
			"store a record that is faster than 1 GHz as one sample of an array field, with its step in another field", text)}
	}
	c.lastNumber, c.lastTime = value.Number, at
	return at, nil
}

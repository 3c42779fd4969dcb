package sheet

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A time can be spread over several columns: all of it, from the year on, or only what is finer than its main column.

const dayLength = 24 * time.Hour

// partKind is a part of a time. The first of its names is the one for --column.
type partKind struct {
	names []string
	// unit is 0 for the parts of a date.
	unit time.Duration
}

var partKinds = []partKind{
	{strings.Fields("year yr yyyy"), 0},
	{strings.Fields("month mon mo mm"), 0},
	{strings.Fields("day dy dd"), 0},
	{strings.Fields("hour hours hr hh"), time.Hour},
	{strings.Fields("minute minutes min mins mi mm"), time.Minute},
	{strings.Fields("second seconds sec secs ss"), time.Second},
	{strings.Fields("millisecond milliseconds millis millisec millitm msec msecs ms"), time.Millisecond},
	{strings.Fields("microsecond microseconds micros microsec usec usecs us µs"), time.Microsecond},
	{strings.Fields("nanosecond nanoseconds nanos nanosec nsec nsecs ns"), time.Nanosecond},
}

var fraction = regexp.MustCompile(`^0([.,]\d+)?$`)

// The places of some kinds.
const hourPart, secondPart, firstFraction = 3, 5, 6

type part struct {
	*column
	// kind is its place in partKinds.
	kind int
}

func partNames() (names []string) {
	for _, kind := range partKinds {
		names = append(names, kind.names[0])
	}
	return names
}

func (t *timing) addPart(c *column, kind int) {
	c.role, c.target = timeRole, partKinds[kind].names[0]
	t.parts = append(t.parts, part{c, kind})
	slices.SortFunc(t.parts, func(a, b part) int { return cmp.Compare(a.kind, b.kind) })
}

func (r *Reader) namedPart(kind int) *column {
	_, bySpelling := r.indexColumns()
	for _, name := range partKinds[kind].names {
		for _, c := range bySpelling[name] {
			// US and DS are upstream and downstream, and MS is a mass spectrometer.
			otherwise := name == "min" && bySpelling["max"] != nil || kind >= firstFraction && (len(name) <= 2 && c.name != name || r.mostly(c, isFractional))
			if c.role == unused && !otherwise {
				return c
			}
		}
	}
	return nil
}

// firstLackingPart returns the coarsest kind of part that a timing's main column does not have.
func (r *Reader) firstLackingPart(t *timing) int {
	colons := func(count int) func([]byte) bool {
		return func(text []byte) bool {
			return bytes.Count(clockLike.Find(text), []byte(":")) == count && !bytes.ContainsAny(clockLike.Find(text), ".,")
		}
	}
	switch {
	case t.column == nil:
		return 0
	case r.mostly(t.column, isNumber) && !r.mostly(t.column, isFractional) && !r.holdsBareDates(t.column):
		return firstFraction
	case t.date == nil && r.holdsBareDates(t.column) && (r.namedPart(hourPart) != nil || len(t.parts) > 0 && t.parts[0].kind < firstFraction):
		return hourPart
	case r.mostly(t.column, colons(1)):
		return secondPart
	case r.mostly(t.column, colons(2)):
		return firstFraction
	}
	return len(partKinds)
}

// findParts takes columns by their names for as long as each is the next finer part.
func (r *Reader) findParts(t *timing) {
	if t.column == nil && len(t.parts) == 0 && (r.namedPart(0) == nil || r.namedPart(1) == nil || r.namedPart(2) == nil) {
		return
	}
	for kind := r.firstLackingPart(t); kind < len(partKinds); kind++ {
		if slices.ContainsFunc(t.parts, func(p part) bool { return p.kind == kind }) {
			continue
		} else if c := r.namedPart(kind); c != nil {
			t.addPart(c, kind)
		} else if kind < firstFraction {
			return
		}
	}
}

// repeatedTimes returns the sampled rows that have the series and the time of the row before them.
func (r *Reader) repeatedTimes() (repeats []int) {
	same := r.where(func(c *column) bool { return c.role == timeRole || c.role == identity })
	if t := r.timings[0]; t.column == nil && len(t.parts) == 0 {
		return nil
	}
	for at := 1; at < len(r.grid.sample); at++ {
		before, row := r.grid.sample[at-1], r.grid.sample[at]
		differs := func(c *column) bool { return !bytes.Equal(before.cell(c.index).Text, row.cell(c.index).Text) }
		if row.filled() > 1 && !slices.ContainsFunc(same, differs) && slices.ContainsFunc(same, func(c *column) bool { return len(row.cell(c.index).Text) > 0 }) {
			repeats = append(repeats, at)
		}
	}
	return repeats
}

// looksLikePart knows a part that was not taken: by its name, as a year beside a day or month, or by how it counts up within one time.
func (r *Reader) looksLikePart(c *column, repeats []int) bool {
	whole := func(text []byte) bool { return len(text) > 0 && len(bytes.Trim(text, "0123456789")) == 0 }
	dayOrMonth := func(index int) bool {
		return index >= 0 && index < len(r.columns) && r.mostly(r.columns[index], func(text []byte) bool {
			return whole(text) && number(string(text)) >= 1 && number(string(text)) <= 31
		})
	}
	standsStill := func(at int) bool {
		before, text := r.grid.sample[at-1].cell(c.index).Text, r.grid.sample[at].cell(c.index).Text
		if fraction.Match(text) { // in which digits compare as text does
			return !fraction.Match(before) || bytes.Compare(text, before) <= 0
		}
		return !whole(before) || !whole(text) || number(string(text)) <= number(string(before))
	}
	named := slices.ContainsFunc(partKinds, func(kind partKind) bool { return len(c.name) > len("min") && slices.Contains(kind.names, fold(c.name)) })
	// With no other column left, it has the readings.
	counts := len(repeats) > 0 && c.role == channel && len(r.channelKeys) > 1 && !slices.ContainsFunc(repeats, standsStill)
	return named || counts || r.timings[0].column == nil && r.mostly(c, yearLike.Match) && (dayOrMonth(c.index-1) || dayOrMonth(c.index+1))
}

// checkParts refuses parts that do not make a time, or whose sampled cells show that they are something else.
func (r *Reader) checkParts(t *timing, within time.Duration) error {
	ofDate := slices.IndexFunc(append(slices.Clip(t.parts), part{kind: hourPart}), func(p part) bool { return p.kind >= hourPart })
	if t.column == nil && ofDate < hourPart || t.column != nil && ofDate > 0 {
		return fmt.Errorf("a date is in one column, or in three that --column names year, month and day, and %s is not enough or is one too many", t.parts[0].column)
	}
	for at, p := range t.parts[ofDate:] {
		alone := &timing{parts: t.parts[ofDate+at:][:1]}
		if !r.mostly(p.column, func(text []byte) bool {
			_, err := r.sumParts(alone, &Row{Cells: append(make([]Cell, p.index), Cell{Text: text})}, within)
			return err == nil
		}) {
			return fmt.Errorf("%s is not the %s of a time, which is a number below %d: give --ignore %s, or --channel or --column if it has readings",
				p.column, p.target, within/partKinds[p.kind].unit, r.flagFor(p.column, ""))
		}
		within = partKinds[p.kind].unit
	}
	return nil
}

// sumParts returns the time that a row's parts add to a day, a minute or whatever they are within.
func (r *Reader) sumParts(t *timing, row *Row, within time.Duration) (sum time.Duration, err error) {
	for _, p := range t.parts {
		unit := partKinds[p.kind].unit
		if unit == 0 {
			continue
		}
		value, err := r.numbers.parse(row.cell(p.index).Text)
		length := value.Number * float64(unit)
		if err != nil || len(value.Text) == 0 || value.Text[0] > '9' || length < 0 || length >= float64(within) && length != float64(dayLength) {
			return 0, fmt.Errorf("%s: %.64q is no %s of a time", p.column, row.cell(p.index).Text, p.target)
		}
		sum, within = sum+time.Duration(math.Round(length)), unit
	}
	return sum, nil
}

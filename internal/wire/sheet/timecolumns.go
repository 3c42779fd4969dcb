package sheet

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/topology"
)

// timeNames are what a column of times is called, the surest first.
var timeNames = strings.Fields("time timestamp datetime date t x xaxis xvalue elapsed elapsedtime epoch")

var (
	// A spreadsheet may write a time of day with the date of its day 0.
	timeOfDay    = regexp.MustCompile(`^(1899-12-3[01][T ])?\d{1,2}:\d\d`)
	digitsOfDate = regexp.MustCompile(`^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$`)
	digitsOfTime = regexp.MustCompile(`^([01]\d|2[0-4])[0-5]\d([0-5]\d)?$`)
	halfOfDay    = regexp.MustCompile(`(?i)^[ap]\.?m\.?$`)
	// copyNumber is what pandas and R add to a heading that comes twice.
	copyNumber = regexp.MustCompile(`\.\d+$`)
	yearLike   = regexp.MustCompile(`^(19[7-9]|20\d)\d$`)
)

// NamesTime reports whether a heading or a member is called as times are, perhaps with their unit.
func NamesTime(heading string) bool {
	name, _ := splitUnit(heading)
	stem, _ := timeUnitOf(name)
	// T_min and X_s are readings.
	return slices.Contains(timeNames, fold(name)) || slices.Contains(timeNames, fold(stem)) && (len(stem) > 1 || stem == "t")
}

// timing is where some series of a file have their times. Most files have one. Some have one for each channel.
type timing struct {
	// column is nil if the times are all in parts, or come from counting rows. date is set if column has only the time of day.
	// half is set if another says AM or PM.
	column, date, half *column
	parts              []part
	// read is nil where rows take their arrival.
	read timer
	// channels is set if there are other timings. at is the time of the current row.
	channels []*column
	at       int64
}

func (r *Reader) addTimeColumn(c *column) {
	if c.role, c.target = timeRole, topology.TimeColumn; c.unit == "" {
		_, c.unit = timeUnitOf(c.heading)
	}
	if parts := announced.FindStringSubmatch(c.heading); c.unit == "" && parts != nil && !NamesTime(parts[1]) {
		c.unit = parts[1]
	}
	if first := r.timings[0]; first.column == nil {
		first.column = c
	} else {
		r.timings = append(r.timings, &timing{column: c})
	}
}

// mostly reports whether a column has readings, and most of them are of some kind.
func (r *Reader) mostly(c *column, is func(text []byte) bool) bool {
	const judged = 32
	count, matching := 0, 0
	for _, row := range r.grid.sample[:min(len(r.grid.sample), judged)] {
		if text := row.cell(c.index).Text; !isMissing(text) {
			if count++; is(text) {
				matching++
			}
		}
	}
	return 2*matching > count
}

func hasDate(text []byte) bool {
	return isDate(text) && datePattern.Match(text) && !timeOfDay.Match(text)
}

// holdsBareDates takes eight digits for a date only under that name.
func (r *Reader) holdsBareDates(c *column) bool {
	return r.mostly(c, isBareDate) || (fold(c.name) == "date" || fold(c.name) == "yyyymmdd") && r.mostly(c, digitsOfDate.Match)
}

// holdsTimesOfDay takes digits without colons for one only if their heading or a zero in front says so, or their date has no marks either.
func (r *Reader) holdsTimesOfDay(c, date *column) bool {
	padded := func(text []byte) bool { return text[0] == '0' }
	return r.mostly(c, timeOfDay.Match) || r.mostly(c, digitsOfTime.Match) &&
		(strings.HasPrefix(fold(c.name), "hhmm") || NamesTime(c.heading) && (r.mostly(c, padded) || date != nil && r.mostly(date, digitsOfDate.Match)))
}

// isBareDate allows for the midnight that spreadsheets and databases add to a date.
func isBareDate(text []byte) bool {
	parts := datePattern.FindSubmatch(text)
	return parts != nil && isDate(text) && len(bytes.Trim(parts[8], "0:.")) == 0
}

// findTimes takes the columns of the time that no flag and no declared name has told.
func (r *Reader) findTimes() {
	first := r.timings[0]
	if first.column == nil && (len(first.parts) == 0 || first.parts[0].kind >= hourPart) {
		if c := r.likeliestTime(); c != nil {
			r.addTimeColumn(c)
		}
	}
	if first.column != nil {
		r.pairDateAndTime(first)
	}
	r.findParts(first)
	if first.column == nil {
		return
	}
	for _, c := range r.having(unused) {
		if c.name != "" && copyNumber.ReplaceAllString(c.name, "") == first.column.name {
			r.addTimeColumn(c)
		} else if c.heading == topology.ShotTimeColumn {
			c.role = ignored // a read adds it, and works it out anew
		}
	}
}

func (r *Reader) likeliestTime() *column {
	left := r.having(unused)
	among := func(is func(*column) bool) *column {
		return cmp.Or(r.where(func(c *column) bool { return c.role == unused && is(c) })...)
	}
	dated := r.where(func(c *column) bool { return c.role == unused && r.mostly(c, hasDate) })
	startsFile := len(left) > 0 && left[0].index == 0
	for _, name := range timeNames {
		if len(name) == 1 && (len(dated) > 0 || r.namedPart(0) != nil) { // beside a date, T is a temperature and X a position
			continue
		} else if c := among(func(c *column) bool { return fold(c.name) == name }); c != nil {
			return c
		}
	}
	switch named := among(func(c *column) bool { return len(c.name) > 1 && NamesTime(c.heading) }); {
	case len(dated) == 1 || len(dated) > 1 && dated[0].index == 0:
		return dated[0]
	case named != nil:
		return named
	case startsFile && (durationOf(left[0].unit) > 0 || r.mostly(left[0], isDate)):
		return left[0]
	case startsFile && durationOf(unitAmongWords(left[0].heading, "")) > 0 && r.rises(left[0]):
		return left[0]
	}
	return nil
}

// pairDateAndTime finds the time of day that goes with a date, or the date that goes with a time of day.
func (r *Reader) pairDateAndTime(t *timing) {
	partner := func(is func(*column) bool) *column {
		c := cmp.Or(r.where(func(c *column) bool {
			return c != t.column && (c.role == unused || c.target == topology.TimeColumn) && is(c)
		})...)
		if c != nil {
			c.role = timeRole
			r.timings = slices.DeleteFunc(r.timings, func(other *timing) bool { return other.column == c })
		}
		return c
	}
	if r.holdsBareDates(t.column) {
		if clock := partner(func(c *column) bool { return r.holdsTimesOfDay(c, t.column) }); clock != nil {
			t.date, t.column = t.column, clock
		}
	} else if !r.mostly(t.column, hasDate) {
		ofDay := r.mostly(t.column, timeOfDay.Match)
		t.date = partner(func(c *column) bool { return r.holdsBareDates(c) || ofDay && fold(c.name) == "date" })
	}
	t.half = partner(func(c *column) bool { return r.mostly(c, halfOfDay.Match) })
}

// shareTimings gives each channel the nearest column of times before it.
func (r *Reader) shareTimings() error {
	if len(r.timings) == 1 {
		return nil
	}
	slices.SortFunc(r.timings, func(a, b *timing) int { return cmp.Compare(a.column.index, b.column.index) })
	at := 0
	for _, c := range r.having(channel) {
		for at+1 < len(r.timings) && r.timings[at+1].column.index < c.index {
			at++
		}
		c.timing, r.timings[at].channels = r.timings[at], append(r.timings[at].channels, c)
	}
	for _, t := range slices.Backward(r.timings) {
		if len(t.channels) == 0 {
			return fmt.Errorf("%s and another would both be the time, and no channel follows it: give --ignore '#%d', or --column", t.column, t.column.index+1)
		}
	}
	return nil
}

// rises reports whether a column's sampled readings are numbers that go up, and never down.
func (r *Reader) rises(c *column) bool {
	var values []float64
	for _, text := range r.grid.readings(c.index) {
		value, err := parseEitherMark(string(text))
		if err != nil || len(values) > 0 && value < values[len(values)-1] {
			return false
		}
		values = append(values, value)
	}
	return len(values) == 1 || len(values) > 1 && values[0] < values[len(values)-1]
}

// looksLikeTimes reports whether a column that would be guessed to have readings rather has times of its own.
func (r *Reader) looksLikeTimes(c *column) bool {
	wordsIn := func(c *column) []string {
		return wordsOf(strings.TrimRight(camelCase.ReplaceAllString(c.name, "$1 $2"), "0123456789"))
	}
	words := wordsIn(c)
	named := slices.ContainsFunc(words, func(word string) bool { return len(word) > 1 && slices.Contains(timeNames, fold(word)) })
	if times := r.timings[0].column; times != nil && len(words) > 0 && cmp.Or(wordsIn(times)...) == words[0] {
		// Beside t, t1 is as likely a temperature, unless the two start alike.
		named = named || len(words[0]) > 1 || len(r.grid.sample) > 0 && bytes.Equal(r.grid.sample[0].cell(c.index).Text, r.grid.sample[0].cell(times.index).Text)
	}
	return named && r.rises(c) || c.field.Type != topology.String && r.mostly(c, isDate)
}

var (
	counterNames = strings.Fields("# no nr index idx record row rownumber sample scan sweep unnamed0")
	zoneNames    = strings.Fields("utc gmt tz timezone utcoffset")
)

// doubtGuess returns why a column should not be stored as readings unless a flag says so, or nil.
func (r *Reader) doubtGuess(c *column, repeats []int) error {
	keep := "--channel " + r.flagFor(c, "")
	if c.role == field {
		keep = "--column " + r.flagFor(c, c.target)
	}
	switch {
	case r.looksLikeTimes(c):
		return fmt.Errorf("%s seems to have times: give --column %s if they are those of the columns after it, or else --ignore %s, or %s if it has readings",
			c, r.flagFor(c, topology.TimeColumn), r.flagFor(c, ""), keep)
	case slices.Contains(counterNames, cmp.Or(fold(c.name), c.name)) && !r.mostly(c, isFractional) && r.rises(c):
		return fmt.Errorf("%s seems to number the rows: give --ignore %s, or %s if it has readings", c, r.flagFor(c, ""), keep)
	case slices.ContainsFunc(wordsOf(c.heading), func(word string) bool { return slices.Contains(zoneNames, fold(word)) }):
		return fmt.Errorf("%s seems to have the times' zone: give that to --zone, with --ignore %s, or give %s if it has readings", c, r.flagFor(c, ""), keep)
	case r.looksLikePart(c, repeats):
		return fmt.Errorf("%s seems to be a part of the time: give --column %s, where PART is one of %s, or --ignore %s, or %s if it has readings",
			c, r.flagFor(c, "PART"), strings.Join(partNames(), ", "), r.flagFor(c, ""), keep)
	}
	return nil
}

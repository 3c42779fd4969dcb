package sheet

import (
	"fmt"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

// zone turns the times on a local clock into instants. When summer time ends, an hour comes twice, and the order of
// the rows tells which is meant: their times step back once.
type zone struct {
	*time.Location
	// passages is nil for a zone that has one offset. It has each series by the text of its identity.
	passages map[string]*passage
	identity []*column
	series   []byte
}

// passage is how far a series has come through the repeated hour.
type passage struct {
	last time.Time
	step time.Duration
	// enteredAt is the row at which it came into the hour, or 0 outside.
	enteredAt           int
	newestFirst, turned bool
}

func (r *Reader) newZone(name string) (*zone, error) {
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if offset, err := time.Parse(layout, name); err == nil {
			_, seconds := offset.Zone()
			return &zone{Location: time.FixedZone(name, seconds)}, nil
		}
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown zone %.64q: give UTC, a name such as Europe/Prague, or an offset such as +01:00", name)
	}
	z := &zone{Location: location}
	if location != time.UTC {
		z.passages, z.identity = map[string]*passage{}, r.where(func(c *column) bool { return c.role == identity || c.role == fieldName })
		r.zones = append(r.zones, z)
	}
	return z, nil
}

// offsetsOf returns the offsets under which the zone's clocks show a time: one, none, or summer's and then winter's.
func (z *zone) offsetsOf(wall time.Time) []time.Duration {
	offsetAt := func(at time.Time) time.Duration {
		_, seconds := at.In(z.Location).Zone()
		return time.Duration(seconds) * time.Second
	}
	nearby := slices.Compact([]time.Duration{offsetAt(wall.Add(-dayLength)), offsetAt(wall.Add(dayLength))})
	return slices.DeleteFunc(nearby, func(offset time.Duration) bool { return offsetAt(wall.Add(-offset)) != offset })
}

// resolve takes a time on the zone's clocks, written as if in UTC.
func (z *zone) resolve(wall time.Time, row *Row) (int64, error) {
	offsets := z.offsetsOf(wall)
	if len(offsets) == 0 {
		return 0, fmt.Errorf("the clocks of %s skip it for summer time; if the file keeps one offset all year, give that to --zone", z)
	} else if z.passages == nil {
		return block.Nanoseconds(wall.Add(-offsets[0]))
	}
	z.series = z.series[:0]
	for _, c := range z.identity {
		z.series = append(append(z.series, row.cell(c.index).Text...), 0)
	}
	p := z.passages[string(z.series)]
	if p == nil {
		p = &passage{last: wall}
		z.passages[string(z.series)] = p
	}
	if !p.follow(wall, offsets[0]-offsets[len(offsets)-1], row.Number) {
		return 0, z.undecided(p.enteredAt)
	} else if p.enteredAt > 0 && p.turned != p.newestFirst {
		offsets = offsets[1:]
	}
	return block.Nanoseconds(wall.Add(-offsets[0]))
}

// follow takes a series' next time, with the length of the repeated hour if it lies in one. It reports false once the order leaves a doubt.
func (p *passage) follow(wall time.Time, repeated time.Duration, row int) bool {
	step := wall.Sub(p.last)
	if p.newestFirst {
		step = -step
	}
	if p.enteredAt > 0 && (repeated == 0 || step.Abs() > repeated) {
		if !p.turned || step < 0 {
			return false
		}
		p.enteredAt = 0
	}
	switch {
	case repeated == 0:
	case p.enteredAt == 0:
		p.enteredAt, p.newestFirst, p.turned = row, wall.Before(p.last), false
	case step < 0 || step == 0 && p.step >= repeated:
		// A small step back among close rows is only a row out of order.
		if p.turned || max(-step, p.step) < repeated/2 {
			return false
		}
		p.turned = true
	}
	p.last, p.step = wall, step.Abs()
	return true
}

// finish refuses a file that ends within the repeated hour before it has shown which one.
func (z *zone) finish() error {
	first := 0
	for _, p := range z.passages {
		if p.enteredAt > 0 && !p.turned && (first == 0 || p.enteredAt < first) {
			first = p.enteredAt
		}
	}
	if first > 0 {
		return z.undecided(first)
	}
	return nil
}

func (z *zone) undecided(row int) error {
	return &LayoutError{fmt.Errorf("from row %d on, the times lie in the hour that comes twice in %s when summer time ends, and their order does not tell which is meant: "+
		"write the offset after each time of that hour, as in 02:30+02:00", row, z)}
}

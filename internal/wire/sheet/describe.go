package sheet

import (
	"cmp"
	"fmt"
)

// Use is what becomes of a column.
type Use struct {
	// Column names it, and First is its first reading as the file has it.
	Column, First string
	// Target is what it is stored as, and Unit the unit that it is read in.
	Target, Unit string
}

// Describe returns what becomes of each column.
func (r *Reader) Describe() (uses []Use) {
	for _, c := range r.columns {
		if c.role == unused && c.heading == "" {
			continue
		}
		use := Use{Column: c.String(), Target: r.describeTarget(c), Unit: r.describeUnit(c)}
		for _, row := range r.grid.sample {
			if text := row.cell(c.index).Text; !isMissing(text) {
				use.First = fmt.Sprintf("%.40s", text)
				break
			}
		}
		uses = append(uses, use)
	}
	return uses
}

func (r *Reader) describeTarget(c *column) string {
	switch first := r.timings[0]; {
	case c == first.date:
		return "date"
	case c == first.column && first.date != nil:
		return "time of day"
	case c.role == channel && c.timing != nil:
		return fmt.Sprintf("%s=%s, at the times of column %d", r.channelName(), c.target, c.timing.column.index+1)
	case c.role == channel:
		return r.channelName() + "=" + c.target
	}
	uses := map[role]string{ignored: "ignored", measurement: "ignored", unused: "empty", fieldName: "the name of a field", fieldValue: "that field's value"}
	return cmp.Or(uses[c.role], c.target)
}

func (r *Reader) describeUnit(c *column) string {
	switch {
	case c.role == timeRole && durationOf(c.unit) > 0:
		return c.unit
	case c.field == nil:
		return ""
	case c.scaled:
		return fmt.Sprintf("times %g gives %s", c.scale, cmp.Or(c.field.Unit, "the value"))
	case c.unit == "" && r.options.Topic.Counts:
		return "counts"
	case c.unit == "" && c.field.Unit != "":
		return c.field.Unit + ", as declared"
	}
	return c.unit
}

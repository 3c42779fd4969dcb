package sheet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// A query of InfluxDB gives a row for each field: _field names it, and _value has it. Some other columns only describe the query.

const fieldHeading, valueHeading, measurementHeading = "_field", "_value", "_measurement"

var queryHeadings = []string{"result", "table", "_start", "_stop"}

// findPivot gives each field the value of the rows that name it.
func (r *Reader) findPivot() error {
	byHeading, _ := r.indexColumns()
	left := func(heading string) *column {
		if found := byHeading[heading]; len(found) == 1 && found[0].role == unused {
			return found[0]
		}
		return nil
	}
	if byHeading["_time"] == nil {
		return nil
	}
	for _, heading := range queryHeadings {
		if c := left(heading); c != nil && !slices.Contains(r.targets(), heading) {
			c.role = ignored
		}
	}
	if c := left(measurementHeading); c != nil {
		c.role = measurement
	}
	names, values := left(fieldHeading), left(valueHeading)
	if names == nil || values == nil {
		return nil
	}
	names.role, values.role = fieldName, fieldValue
	for i := range r.options.Topic.Fields {
		if own := &r.options.Topic.Fields[i]; !r.isTaken(own.Name) {
			c := *values
			c.role, c.target, c.field, c.namedBy = field, own.Name, own, names
			r.pivoted = append(r.pivoted, &c)
		}
	}
	return nil
}

// checkPivot refuses a row whose value no field takes, or that is of a second measurement, whose series would mix with the first's.
func (r *Reader) checkPivot(c *column, text []byte) error {
	topic := r.options.Topic
	if c.role == measurement {
		if c.target = cmp.Or(c.target, string(text)); c.target != string(text) {
			return &LayoutError{fmt.Errorf("%s has %.64q and %.64q: give --column %s to keep them apart", c, c.target, text, r.flagFor(c, "NAME"))}
		}
	} else if topic.FieldIndex(string(text)) < 0 {
		return fmt.Errorf("%s: %s has no field %.64q%s", c, topic.Name, text, suggest.Hint(string(text), r.targets()))
	}
	return nil
}

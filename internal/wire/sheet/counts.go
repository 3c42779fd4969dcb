package sheet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/topology"
)

// A topic of counts multiplies what it stores by each series' slope. A column of volts that was
// taken for counts would so come back as other volts, and the rules here keep such a column out.

// ChannelSlope stands in for a sample's slope, and asks for the slope and intercept of the frames channel that the series is.
const ChannelSlope = "channel"

// countNames are what people call raw counts, as a unit or as a heading.
var countNames = strings.Fields("count counts cnt cnts cts raw rawcounts adc adccounts adu lsb lsbs bit bits code codes digits")

func namesCounts(text string) bool { return slices.Contains(countNames, fold(text)) }

// PhysicalUnit reports whether a unit is given, and is no word for counts.
func PhysicalUnit(unit string) bool {
	return !slices.Contains([]string{"", "1", "-"}, strings.TrimSpace(unit)) && !namesCounts(unit)
}

// checkCounts gives a problem to each column that would be stored as counts, and may hold something else.
func (r *Reader) checkCounts() {
	scaled := r.isTaken(topology.SlopeColumn) || r.isTaken(topology.InterceptColumn)
	hasUnits := r.isTaken(topology.UnitColumn)
	for _, c := range r.where(func(c *column) bool { return c.field != nil }) {
		saysCounts := fold(c.name) == topology.CountsColumn
		// In ingestd's own files, counts carry the unit that they have once they are scaled.
		exported := saysCounts && (scaled || hasUnits) && (r.grid.typed || !PhysicalUnit(c.unit))
		switch {
		case c.problem != nil:
		case c.scaled:
			c.problem = r.notCounts(c, "is converted by --scale", "leave --scale out if it holds counts")
		case exported && !scaled: // `read --raw` leaves the slope out
			r.constants[topology.SlopeColumn] = ChannelSlope
		case exported:
		case PhysicalUnit(c.unit) && r.keepsUnits() && !scaled:
		case PhysicalUnit(c.unit):
			c.problem = r.notCounts(c, fmt.Sprintf("is in %.32q", c.unit), "give --keep-units to store whole numbers with a slope of 1")
		case c.guessed && c.heading != "" && c.unit == "" && !namesCounts(c.name) && c.name != r.options.Key:
			c.problem = r.notCounts(c, "does not say what it holds", fmt.Sprintf("give --column '%s=counts' if it holds counts", c.name))
		}
	}
}

func (r *Reader) notCounts(c *column, fault, remedy string) error {
	return fmt.Errorf("%s %s, and %s takes a digitizer's raw counts, which reads multiply by a slope: send values to a topic with fields, or %s",
		c, fault, r.options.Topic.Name, remedy)
}

// keepUnit gives a column's series its unit, for --keep-units. In a topic of counts, values also get a slope of 1. Raw counts
// get neither, and so take their channel's.
func (r *Reader) keepUnit(c *column, constants map[string]string) {
	counts, unit, slope := r.options.Topic.Counts, cmp.Or(c.unit, c.field.Unit), "1"
	if counts && !PhysicalUnit(c.unit) {
		unit, slope = "", ""
	}
	constants[topology.UnitColumn] = unit
	if counts && !r.isTaken(topology.SlopeColumn) {
		constants[topology.SlopeColumn] = slope
	}
}

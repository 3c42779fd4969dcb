package sheet

import (
	"strings"

	"github.com/ingestd/ingestd/internal/topology"
)

// Options is what the user says of a file. Each is named after its flag, and may be left out.
type Options struct {
	Topic *topology.Topic
	// Key, Shot and Labels, as NAME=VALUE, are for every row.
	Key, Shot string
	Labels    []string
	// Relative times count from Start, or else from Trigger, which is the shot's.
	Start, Trigger *int64
	// NoTrigger is why the shot's trigger could not be asked for.
	NoTrigger error
	Rate      float64

	// Each of these names a column by its heading or its number: COLUMN=TARGET, COLUMN[=KEY], COLUMN and COLUMN=FACTOR.
	Columns, Channels, Ignore, Scales []string
	// KeepUnits stores each series with the unit that the file gives it.
	KeepUnits bool
	Missing   []string

	TimeUnit, Zone, DateOrder, Separator, Decimal string
	// HeaderLine is 0 for a file with no header.
	HeaderLine *int

	// Posted asks for the rules of a request's body: whole numbers are nanoseconds, a row may have
	// no time, and a column that is not known goes on to be refused with its rows.
	Posted bool
}

// cutLast splits at the last =, since a heading may have one.
func cutLast(mapping string) (source, target string) {
	if at := strings.LastIndexByte(mapping, '='); at >= 0 {
		return mapping[:at], mapping[at+1:]
	}
	return mapping, ""
}

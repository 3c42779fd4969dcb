package lineproto

import (
	"fmt"
	"time"
)

// precisions has the spellings of all three versions of InfluxDB's API.
var precisions = map[string]time.Duration{
	"": time.Nanosecond, "n": time.Nanosecond, "ns": time.Nanosecond, "nanosecond": time.Nanosecond,
	"u": time.Microsecond, "us": time.Microsecond, "µ": time.Microsecond, "µs": time.Microsecond, "microsecond": time.Microsecond,
	"ms": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "second": time.Second,
	"m": time.Minute, "h": time.Hour,
}

// ParsePrecision returns the unit of time of that name.
func ParsePrecision(name string) (time.Duration, error) {
	unit, known := precisions[name]
	if !known {
		return 0, fmt.Errorf("unknown precision %.64q; use one of ns, us, ms, s, m, h", name)
	}
	return unit, nil
}

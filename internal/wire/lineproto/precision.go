package lineproto

import (
	"fmt"
	"time"
)

// precisions has the spellings of all three versions of InfluxDB's API.
var precisions = map[string]time.Duration{
	"": 0, "n": time.Nanosecond, "ns": time.Nanosecond, "nanosecond": time.Nanosecond,
	"u": time.Microsecond, "us": time.Microsecond, "µ": time.Microsecond, "µs": time.Microsecond, "microsecond": time.Microsecond,
	"ms": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "second": time.Second,
	"m": time.Minute, "h": time.Hour,
}

// AutoPrecision asks for InfluxDB 3's guess, which goes by the size of each time.
const AutoPrecision = -1

// guessPrecision takes a time for seconds, milliseconds or microseconds if that puts it before the year 2128.
func guessPrecision(units int64) int64 {
	precision := int64(time.Second)
	for bound := int64(5e9); precision > 1 && (units >= bound || units <= -bound); bound *= 1000 {
		precision /= 1000
	}
	return precision
}

// ParsePrecision returns the unit of time of that name, or 0 for none.
func ParsePrecision(name string) (time.Duration, error) {
	unit, known := precisions[name]
	if !known {
		return 0, fmt.Errorf("unknown precision %.64q; use one of ns, us, ms, s, m, h", name)
	}
	return unit, nil
}

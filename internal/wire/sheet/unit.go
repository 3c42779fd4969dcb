package sheet

import (
	"cmp"
	"strings"
	"time"
)

var (
	unitSymbols = map[string]string{
		"volt": "V", "ampere": "A", "amp": "A", "tesla": "T", "watt": "W", "joule": "J", "kelvin": "K", "pascal": "Pa", "hertz": "Hz", "ohm": "Ω",
		"weber": "Wb", "meter": "m", "metre": "m", "second": "s", "sec": "s", "minute": "min", "hour": "h", "day": "d", "percent": "%",
		"degc": "°C", "celsius": "°C", "degree": "°", "deg": "°", "liter": "L", "litre": "L",
	}
	unitPrefixes = map[string]string{"": "", "nano": "n", "micro": "u", "milli": "m", "kilo": "k", "mega": "M"}
	timeUnits    = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "S": time.Second, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}
)

// symbolOf spells a unit one way. Symbols keep their case, in which mV is not MV.
func symbolOf(unit string) string {
	parts := strings.Split(strings.NewReplacer(" ", "", "µ", "u", "μ", "u", "º", "°").Replace(unit), "/")
	for i, part := range parts {
		for prefix, short := range unitPrefixes {
			word, prefixed := strings.CutPrefix(strings.ToLower(part), prefix)
			if symbol := cmp.Or(unitSymbols[word], unitSymbols[strings.TrimSuffix(word, "s")]); prefixed && symbol != "" {
				parts[i] = short + symbol
			}
		}
	}
	return strings.Join(parts, "/")
}

// SameUnit reports whether two spellings are known to be of one unit.
func SameUnit(a, b string) bool { return symbolOf(a) == symbolOf(b) }

// isUnit knows the commonest, which is enough to tell a row of units from one of names.
func isUnit(text string) bool {
	symbol := symbolOf(strings.Trim(text, "()[]"))
	return timeUnits[symbol] > 0 || symbol == "V" || symbol == "mV" || symbol == "A"
}

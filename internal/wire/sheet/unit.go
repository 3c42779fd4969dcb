package sheet

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// measure is what a unit measures, and its size in the first unit of that quantity. The size is 0 where no factor converts it.
type measure struct {
	quantity string
	size     float64
}

// A plain unit has no prefix. Those of the first table take the metric ones.
var (
	metricUnits = map[string]measure{
		"V": {"voltage", 1}, "A": {"current", 1}, "W": {"power", 1}, "Hz": {"frequency", 1}, "Ω": {"resistance", 1}, "N": {"force", 1},
		"T": {"magnetic field", 1}, "G": {"magnetic field", 1e-4}, "Wb": {"magnetic flux", 1}, "Vs": {"magnetic flux", 1},
		"J": {"energy", 1}, "eV": {"energy", 1.602176634e-19}, "Wh": {"energy", 3600}, "K": {"temperature", 1},
		"Pa": {"pressure", 1}, "bar": {"pressure", 1e5}, "Torr": {"pressure", 101325.0 / 760},
		"s": {"time", 1}, "m": {"length", 1}, "g": {"mass", 1}, "L": {"volume", 1}, "rad": {"angle", 1}, "mol": {"amount", 1},
		"Gy": {"absorbed dose", 1}, "Sv": {"equivalent dose", 1}, "Bq": {"activity", 1}, "Ci": {"activity", 3.7e10},
	}
	otherUnits = map[string]measure{
		"min": {"time", 60}, "h": {"time", 3600}, "d": {"time", 86400}, "°C": {"temperature", 0}, "°F": {"temperature", 0}, "°": {"angle", math.Pi / 180},
		"psi": {"pressure", 6894.757293168}, "atm": {"pressure", 101325}, "mmHg": {"pressure", 133.322387415}, "inHg": {"pressure", 3386.389},
		"psig": {"pressure", 0}, "psia": {"pressure", 6894.757293168}, "barg": {"pressure", 0}, "dBm": {"power", 0}, "dBV": {"voltage", 0}, "dB": {"ratio", 0},
		"%": {"ratio", 0.01}, "ppm": {"ratio", 1e-6}, "ppb": {"ratio", 1e-9}, "rpm": {"frequency", 1.0 / 60}, "cps": {"frequency", 1}, "cpm": {"frequency", 1.0 / 60},
		"ft": {"length", 0.3048}, "inch": {"length", 0.0254}, "Å": {"length", 1e-10}, "lb": {"mass", 453.59237}, "gal": {"volume", 0}, "Oe": {"magnetic field", 0},
		"sccm": {"flow", 1}, "slm": {"flow", 1000}, "slpm": {"flow", 1000}, "lpm": {"flow", 0}, "gpm": {"flow", 0}, "cfm": {"flow", 0},
		"a.u.": {"arbitrary", 0}, "au": {"arbitrary", 0}, "arb": {"arbitrary", 0}, "div": {"arbitrary", 0},
	}
	prefixSizes = map[string]float64{"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "M": 1e6, "G": 1e9}

	// unitWords has the other spellings of plain units, in lower case and in the singular.
	unitWords = map[string]string{
		"volt": "V", "ampere": "A", "amp": "A", "tesla": "T", "gauss": "G", "watt": "W", "joule": "J", "kelvin": "K", "pascal": "Pa", "hertz": "Hz", "ohm": "Ω",
		"weber": "Wb", "meter": "m", "metre": "m", "second": "s", "sec": "s", "minute": "min", "min": "min", "hour": "h", "hr": "h", "day": "d",
		"percent": "%", "pct": "%", "degc": "°C", "celsius": "°C", "degreec": "°C", "degreesc": "°C", "degf": "°F", "fahrenheit": "°F", "degreef": "°F", "degreesf": "°F",
		"degk": "K", "gradc": "°C", "degree": "°", "deg": "°", "liter": "L", "litre": "L", "l": "L", "torr": "Torr", "bar": "bar", "gram": "g", "newton": "N", "radian": "rad",
	}
	prefixWords = map[string]string{"pico": "p", "nano": "n", "micro": "u", "milli": "m", "kilo": "k", "mega": "M", "giga": "G"}

	unitLetters = strings.NewReplacer(" ", "", "µ", "u", "μ", "u", "º", "°", "˚", "°", "℃", "°C", "℉", "°F", "°K", "K", "\u2126", "Ω", "oC", "°C", "oF", "°F",
		// The symbols in Cyrillic.
		"мк", "u", "мин", "min", "м", "m", "к", "k", "н", "n", "М", "M", "Вт", "W", "В", "V", "А", "A", "Тл", "T", "Па", "Pa", "Гц", "Hz", "с", "s", "К", "K", "С", "C")
	// A compound unit has factors, each perhaps with a power, as kg*m^-3 and W/m2 do.
	unitFactor = regexp.MustCompile(`^([^-^\d⁻¹²³]+)(\^?-?\d|⁻?[¹²³])?$`)
	// A voltage or a current may say how it was measured.
	unitRemark = regexp.MustCompile(`(?i)^(.*[VA])_?(rms|dc|ac|pp|pk|peak)$`)
)

// plainSymbol returns the symbol of a unit that is no compound, or the text itself if it is no known word for one.
func plainSymbol(text string) string {
	wordFor := func(word string) string {
		word = strings.ToLower(word)
		return cmp.Or(unitWords[word], unitWords[strings.TrimSuffix(word, "s")])
	}
	if symbol := wordFor(text); symbol != "" {
		return symbol
	}
	for word, prefix := range prefixWords {
		if rest, prefixed := strings.CutPrefix(strings.ToLower(text), word); prefixed && (wordFor(rest) != "" || rest == "s") { // as in millis
			return prefix + cmp.Or(wordFor(rest), rest)
		}
	}
	if len(text) > 1 && prefixSizes[text[:1]] > 0 && metricUnits[wordFor(text[1:])].size > 0 { // as in msec and kOhm
		return text[:1] + wordFor(text[1:])
	}
	return text
}

// symbolOf spells a unit one way. Symbols keep their case, in which mV is not MV.
func symbolOf(unit string) string {
	parts := strings.Split(unitLetters.Replace(unit), "/")
	for i, part := range parts {
		parts[i] = plainSymbol(part)
	}
	return strings.Join(parts, "/")
}

// SameUnit reports whether two spellings are known to be of one unit.
func SameUnit(a, b string) bool { return a == b || symbolOf(a) == symbolOf(b) }

// measureOf returns no quantity for a unit that is not known, or is a compound.
func measureOf(unit string) measure {
	symbol := symbolOf(unit)
	if known := cmp.Or(metricUnits[symbol], otherUnits[symbol]); known.quantity != "" {
		return known
	} else if parts := unitRemark.FindStringSubmatch(symbol); parts != nil {
		return measureOf(parts[1])
	} else if len(symbol) > 1 && prefixSizes[symbol[:1]] > 0 {
		plain := metricUnits[symbol[1:]]
		return measure{plain.quantity, plain.size * prefixSizes[symbol[:1]]}
	}
	// Celsius and Fahrenheit are far more common in a heading than coulombs and farads.
	return map[string]measure{"C": otherUnits["°C"], "F": otherUnits["°F"]}[symbol]
}

// isUnit reports whether some text is a known unit, or a compound of them.
func isUnit(text string) bool {
	if measureOf(text).quantity != "" || namesCounts(text) {
		return true
	}
	factors := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("/*·. ", r) })
	for _, factor := range factors {
		parts := unitFactor.FindStringSubmatch(factor)
		// Alone, T1 and V2 are names.
		alone := len(factors) == 1 && parts != nil && len(parts[2]) == 1 && measureOf(parts[1]).quantity != "length"
		if factor != "1" && (parts == nil || alone || measureOf(parts[1]).quantity == "" && !namesCounts(parts[1])) {
			return false
		}
	}
	return len(factors) > 0 && text != "1"
}

// factorBetween returns what converts one unit to another, or "" if none is known. It reports false if no factor can.
func factorBetween(from, to string) (factor string, possible bool) {
	a, b := measureOf(from), measureOf(to)
	switch celsius := func(unit string) bool { return strings.TrimPrefix(symbolOf(unit), "°") == "C" }; {
	case a.quantity == "" || b.quantity == "":
		return "", true
	case celsius(from) && celsius(to):
		return "1", true
	case a.quantity != b.quantity || a.size == 0 || b.size == 0:
		return "", false
	}
	return strconv.FormatFloat(a.size/b.size, 'g', 12, 64), true
}

// durationOf returns the length of a unit of time, or 0. Nobody counts in megaseconds, so its case does not matter.
func durationOf(unit string) time.Duration {
	if known := measureOf(strings.ToLower(unit)); known.quantity == "time" {
		return time.Duration(math.Round(known.size * 1e9))
	}
	return 0
}

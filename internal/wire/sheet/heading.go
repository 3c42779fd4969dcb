package sheet

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/topology"
)

// A heading can have its unit in brackets, or as one of its words. Much that looks like a unit is none, as in "Probe A",
// "Bus bar" and "T_min". So a word counts if it measures what the field does, or if it could be nothing else.

var (
	finalBrackets = regexp.MustCompile(`^(.*\S)\s*(?:\(([^()]*)\)|\[([^\[\]]*)\]|[{<（]([^{}<>（）]*)[}>）])$`)
	// gluedUnit ends a word, as in Temp°F, CH1mV, vbatMv and TempF. Other single letters there are mostly names, as in CoilA.
	gluedUnit   = regexp.MustCompile(`(?:[\pL\d](°\pL?)|\d(\pL{2,})|\p{Ll}(\p{Lu}\pL+|[CFK]))$`)
	anyBrackets = regexp.MustCompile(`[(\[{]([^()\[\]{}]*)[)\]}]`)
	// announced is a unit at the end, as in "Current in mA" and "Flow / m3/h".
	announced = regexp.MustCompile(`(?i)^.+?(?:[ _]in[ _]|/)\s*(.+)$`)
	// multiplied starts a unit such as "1e19 m-3" or "x10 mV".
	multiplied = regexp.MustCompile(`^(?:[x×*] ?\d|10(?:\^|\*\*|[-⁻¹²³])|\d[\d.]*[eE][-+]?\d)`)
	spacedDeg  = regexp.MustCompile(`(?i)(deg(?:rees?)?|°)[ _]([CFK])\b`)
	camelCase  = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
)

// fold makes names alike that differ only in case, spaces and punctuation.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// splitUnit takes a heading such as "Current (kA)" apart, whatever the brackets hold.
func splitUnit(heading string) (name, unit string) {
	if parts := finalBrackets.FindStringSubmatch(heading); parts != nil {
		return parts[1], strings.TrimSpace(parts[2] + parts[3] + parts[4])
	}
	return heading, ""
}

func wordsOf(heading string) []string {
	return strings.FieldsFunc(spacedDeg.ReplaceAllString(heading, "$1$2"), func(r rune) bool { return strings.ContainsRune(" _-/,.:;()[]{}", r) })
}

func isLetter(text string) bool {
	r, size := utf8.DecodeRuneInString(text)
	return size == len(text) && r < utf8.RuneSelf && unicode.IsLetter(r)
}

// unmistakable reports whether a word is a unit, and hardly a word of any other kind, as kPa and °C are.
func unmistakable(word string) bool {
	if measureOf(word).quantity == "" || isLetter(word) || word == "dB" { // as in dB/dt
		return false
	}
	_, prefixed := metricUnits[symbolOf(word)[1:]]
	innerCapital := word[1:] != strings.ToLower(word[1:]) && word != strings.ToUpper(word)
	return innerCapital || prefixed && word != strings.ToUpper(word) || strings.ContainsAny(word, "°%Ω") || slices.Contains([]string{"Hz", "Pa", "Wb", "Torr", "psi", "rpm"}, word)
}

// measures reports whether a word is a unit of some quantity, perhaps in the wrong case, as in "ip_ka".
func measures(word, quantity string) bool {
	spellings := []string{word, strings.ToUpper(word), strings.ToLower(word)}
	if len(word) > 1 {
		spellings = append(spellings, strings.ToLower(word[:1])+strings.ToUpper(word[1:]))
	}
	if len(word) > 2 {
		spellings = append(spellings, strings.ToLower(word[:1])+strings.ToUpper(word[1:2])+strings.ToLower(word[2:]))
	}
	return quantity != "" && word != "of" && slices.ContainsFunc(spellings, func(spelling string) bool { return measureOf(spelling).quantity == quantity })
}

// bracketsUnit reports whether what some brackets hold is a unit, or has one in it.
func bracketsUnit(text, declared string) bool {
	hasUnit := func(word string) bool {
		return unmistakable(word) || !isLetter(word) && measures(word, measureOf(declared).quantity)
	}
	words := wordsOf(text)
	return isUnit(text) || declared != "" && SameUnit(text, declared) || measures(text, measureOf(declared).quantity) || multiplied.MatchString(text) ||
		slices.ContainsFunc(words, hasUnit) || len(words) > 1 && isUnit(words[len(words)-1]) && isNumber([]byte(words[0])) || strings.ContainsAny(text, "^°%µμ²³")
}

// unitAmongWords returns the unit that a heading has anywhere but in final brackets, or "".
func unitAmongWords(heading, declared string) string {
	for _, brackets := range anyBrackets.FindAllStringSubmatch(heading, -1) {
		if text := strings.TrimSpace(brackets[1]); bracketsUnit(text, declared) {
			return text
		}
	}
	if parts := announced.FindStringSubmatch(heading); parts != nil && !isLetter(parts[1]) && (isUnit(parts[1]) || multiplied.MatchString(parts[1])) {
		return parts[1]
	}
	words := wordsOf(anyBrackets.ReplaceAllString(heading, " "))
	if glued := gluedUnit.FindStringSubmatch(heading); glued != nil && !isUnit(words[len(words)-1]) && measures(glued[1]+glued[2]+glued[3], measureOf(declared).quantity) {
		words = append(words, glued[1]+glued[2]+glued[3])
	}
	for at, word := range slices.Backward(words) {
		// A first word such as the V of V_loop names the quantity, and "Soil 10 cm" says where.
		place := at > 0 && isNumber([]byte(words[at-1])) && measureOf(word).quantity == "length"
		if unmistakable(word) && !place || at > 0 && measures(word, measureOf(declared).quantity) {
			if strings.EqualFold(word, symbolOf(declared)) && (word == strings.ToLower(word) || measureOf(word).quantity == "") || word == "C" && SameUnit(declared, "°C") {
				return declared
			} else if isLetter(word) && measureOf(word).quantity != measureOf(declared).quantity {
				return strings.ToUpper(word)
			}
			return word
		}
	}
	return ""
}

// timeUnitOf returns the unit of time that a heading has among its words, or "", and the rest of the heading.
func timeUnitOf(heading string) (rest, unit string) {
	words := wordsOf(camelCase.ReplaceAllString(heading, "$1 $2"))
	for at, word := range slices.Backward(words) {
		if durationOf(word) > 0 && (at > 0 || len(word) > 1) {
			return strings.TrimSuffix(strings.Join(slices.Delete(words, at, at+1), " "), " in"), word
		}
	}
	return heading, ""
}

// letteredStems has the headings that differ only in a last letter which is no unit, as "Probe A" and "Probe B" do, without it.
func (r *Reader) letteredStems() map[string]bool {
	stems := map[string]bool{}
	for _, c := range r.columns {
		if stem, letter := lastLetter(c.heading); letter != "" && !isUnit(letter) && !isUnit(strings.ToUpper(letter)) {
			stems[stem] = true
		}
	}
	return stems
}

func lastLetter(heading string) (stem, letter string) {
	if words := wordsOf(heading); len(words) > 1 && isLetter(words[len(words)-1]) {
		return strings.Join(words[:len(words)-1], " "), words[len(words)-1]
	} else if words := wordsOf(camelCase.ReplaceAllString(heading, "$1 $2")); len(words) == 2 && isLetter(words[1]) {
		return words[0], words[1]
	}
	return heading, ""
}

// settleUnit decides what of a heading is the unit of a field's values, and what is its name.
func (r *Reader) settleUnit(c *column, declared string) {
	if r.lettered == nil {
		r.lettered = r.letteredStems()
	}
	words := c.heading
	if stem, letter := lastLetter(c.heading); letter != "" && r.lettered[stem] && letter != declared {
		words = stem
	}
	name, unit := splitUnit(words)
	// Under the field's own name, the brackets can be nothing else.
	if unit == "" || !bracketsUnit(unit, declared) && fold(name) != fold(c.field.Name) {
		name, unit = c.heading, ""
		if declared != "" {
			unit = unitAmongWords(words, declared)
		}
	}
	if isLetter(unit) && strings.ToUpper(unit) == declared {
		unit = declared
	}
	if c.name = name; !c.scaled {
		c.unit = cmp.Or(r.grid.unitOf(c.index), unit)
	}
}

func (r *Reader) checkUnits() {
	if r.options.Topic.Counts {
		r.checkCounts()
		return
	}
	keepsUnits := r.keepsUnits()
	for _, c := range r.where(func(c *column) bool { return c.field != nil && c.field.Unit != "" && c.unit != "" }) {
		if !SameUnit(c.unit, c.field.Unit) && !keepsUnits && c.problem == nil {
			c.problem = fmt.Errorf("%s is in %.32q, and %s is declared in %q: %s", c, c.unit, c.field.Name, c.field.Unit, r.unitRemedy(c))
		}
	}
}

func (r *Reader) unitRemedy(c *column) (remedy string) {
	switch factor, possible := factorBetween(c.unit, c.field.Unit); {
	case !possible:
		remedy = fmt.Sprintf("no factor converts that, so convert the file, or give --ignore %s", r.flagFor(c, ""))
	case factor == "", strings.HasPrefix(c.unit, "M") && c.heading == strings.ToUpper(c.heading): // in capitals, MV may be millivolts
		remedy = fmt.Sprintf("convert it with --scale %s (1 if only the spelling differs)", r.flagFor(c, "FACTOR"))
	default:
		remedy = "convert it with --scale " + r.flagFor(c, factor)
	}
	if r.options.Topic.Identifies(topology.UnitColumn) && !r.options.Posted {
		remedy += ", or give --keep-units"
	}
	if (c.name == c.heading || isLetter(c.unit)) && r.grid.unitOf(c.index) == "" {
		remedy += fmt.Sprintf(". If %.32q is no unit here, a factor of 1 says so", c.unit)
	}
	return remedy
}

func (r *Reader) keepsUnits() bool {
	return r.options.KeepUnits && r.options.Topic.Identifies(topology.UnitColumn) && !r.isTaken(topology.UnitColumn)
}

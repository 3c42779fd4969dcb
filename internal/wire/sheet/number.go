package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
)

// isMissing knows the usual spellings of no reading. NaN and nan are a float's value; NAN is how loggers say that they have none.
func isMissing(text []byte) bool {
	if len(text) > len("missing") || len(text) > 0 && '0' <= text[len(text)-1] && text[len(text)-1] <= '9' {
		return false
	}
	switch strings.ToLower(string(text)) {
	case "", "na", "n/a", "n.a.", "#n/a", "<na>", "null", `\n`, "none", "nil", "nat", "missing", "-", "--", "---", "–", "—", "?", ".":
		return true
	}
	return string(text) == "NAN"
}

var specialNumbers = map[string]string{
	"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "+inf": "Infinity", "infinity": "Infinity", "+infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity",
}

var (
	// One mark before three digits could be either: 1,234 or 1.234.
	eitherMark = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	grouped    = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([.,' \x{a0}\x{202f}]\d{3})+$`)
	marks      = regexp.MustCompile(`[.,]`)
	notDigits  = regexp.MustCompile(`[^-+\d]`)

	spacedSign      = regexp.MustCompile(`^([-+]) +`)
	fortranExponent = regexp.MustCompile(`[dD]`)
)

// numbers reads numbers as one file writes them.
type numbers struct {
	decimal byte
	// grouping is set once it is known that the other mark parts thousands.
	grouping bool
	text     []byte
}

// learnNumbers finds the decimal mark in the sampled cells of the columns of numbers.
func learnNumbers(g *Grid, columns []int, given string) (n numbers, err error) {
	switch {
	case g.typed:
		return numbers{decimal: '.'}, nil
	case given == "." || given == "point":
		return numbers{decimal: '.', grouping: true}, nil
	case given == "," || given == "comma":
		return numbers{decimal: ',', grouping: true}, nil
	case given != "":
		return n, fmt.Errorf("--decimal is point or comma, and not %.16q", given)
	}
	votes, unclear := map[byte]int{}, []byte(nil)
	for _, column := range columns {
		for _, text := range g.readings(column) {
			if plain := new(plainNumber); plain.read(text, '.') && plain.decimals != 3 { // the patterns below would say the same, slowly
				if plain.decimals > 0 {
					votes['.']++
				}
				continue
			}
			switch found := marks.FindAll(text, -1); {
			case len(found) == 0 || !numberLike.Match(text):
			case eitherMark.Match(text):
				unclear = text
			case len(found) > 1 && found[0][0] == found[len(found)-1][0]:
				votes[','+'.'-found[0][0]]++
				n.grouping = true
			default:
				votes[found[len(found)-1][0]]++
				n.grouping = n.grouping || len(found) > 1
			}
		}
	}
	switch n.decimal = '.'; {
	case votes[','] > votes['.'], len(votes) == 0 && g.separator == ';' && bytes.ContainsRune(unclear, ','):
		n.decimal = ','
		g.Notes = append(g.Notes, "the decimal mark is a comma")
	case len(votes) == 0 && unclear != nil && (g.separator == ';' || bytes.ContainsRune(unclear, ',')):
		return n, fmt.Errorf("the mark in %s could be decimal, or part thousands: give --decimal point or --decimal comma", unclear)
	}
	return n, nil
}

// parse returns a number, or the name of a special float. It lasts until the next call.
func (n *numbers) parse(text []byte) (block.Scalar, error) {
	value, plain := block.Scalar{Kind: block.Integer}, true
	n.text = append(n.text[:0], bytes.TrimPrefix(text, []byte("+"))...)
	for i, char := range n.text {
		switch {
		case char == n.decimal:
			value.Kind, n.text[i] = block.Decimal, '.'
		case char == 'e' || char == 'E':
			value.Kind = block.Decimal
		case (char < '0' || char > '9') && char != '-' && char != '+':
			plain = false
		}
	}
	if plain {
		var err error
		if value.Number, err = strconv.ParseFloat(string(n.text), 64); err == nil || errors.Is(err, strconv.ErrRange) {
			value.Text = n.text
			return value, nil
		}
	} else if special, known := specialNumbers[strings.ToLower(string(text))]; known {
		return block.Scalar{Kind: block.Words, Text: []byte(special)}, nil
	} else if tidied := n.tidy(text); !bytes.Equal(tidied, text) {
		return n.parse(tidied)
	} else if numberLike.Match(text) {
		return value, fmt.Errorf("%.64q is no number with the decimal mark %q: see --decimal", text, n.decimal)
	}
	return value, fmt.Errorf("%.64q is no number; if it stands for no reading, give it to --missing", text)
}

// tidy takes out a typographer's minus, spaces after the sign, Fortran's D for an exponent, and what parts thousands.
func (n *numbers) tidy(text []byte) []byte {
	text = bytes.ReplaceAll(bytes.TrimSpace(text), []byte("−"), []byte("-"))
	if numberLike.Match(text) {
		text = fortranExponent.ReplaceAll(spacedSign.ReplaceAll(text, []byte("$1")), []byte("e"))
	}
	whole, _, _ := bytes.Cut(text, []byte{n.decimal})
	if grouped.Match(whole) && (n.grouping || !eitherMark.Match(text)) {
		return append(notDigits.ReplaceAll(whole, nil), text[len(whole):]...)
	}
	return text
}

// parseEitherMark reads a number with a decimal point or a comma, for text whose mark is not known.
func parseEitherMark(text string) (float64, error) {
	return strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
}

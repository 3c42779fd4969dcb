package lineproto

import (
	"bytes"
	"math"
	"strconv"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/decimal"
)

// A feed sends the same few series over and over, with plain numbers. So a caller
// can remember what each line's head meant, and parse only the rest, which is its tail. Whatever is unusual
// goes to Parse, which also words every error.

// Cut splits a line into its head, which is the measurement and the tags, and its tail.
// The head is nil where it is not plain enough to be remembered.
func Cut(line []byte) (head, tail []byte) {
	space := bytes.IndexByte(line, ' ')
	if space <= 0 || line[space-1] == '\\' {
		return nil, nil
	}
	return line[:space], line[space+1:]
}

// ParseTail sets Fields and Time from a tail of plain numbers, and reports whether it was one.
func (p *Parser) ParseTail(tail []byte) bool {
	p.Fields = p.Fields[:0]
	if last := len(tail) - 1; last >= 0 && tail[last] == '\r' {
		tail = tail[:last]
	}
	for {
		equals := 0
		for equals < len(tail) && plainName[tail[equals]] {
			equals++
		}
		if equals == 0 || equals == len(tail) || tail[equals] != '=' {
			return false
		}
		p.Fields = append(p.Fields, Field{Name: tail[:equals]})
		length := parseNumber(tail[equals+1:], &p.Fields[len(p.Fields)-1].Value)
		tail = tail[equals+1+length:]
		switch {
		case length == 0:
			return false
		case len(tail) == 0:
			p.setNoTime()
			return true
		case tail[0] == ' ':
			units, digits := decimal.Digits(0, tail[1:])
			return digits > 0 && digits <= decimal.MostDigits && digits == len(tail)-1 && units <= math.MaxInt64 && p.setTime(int64(units))
		case tail[0] != ',':
			return false
		}
		tail = tail[1:]
	}
}

// ParseEnd reads the end of a line, from the plain number of its last field through its
// newline, and sets Time. It returns the length of that, or 0 if it is anything else.
func (p *Parser) ParseEnd(data []byte, value *block.Scalar) int {
	at := parseNumber(data, value)
	if at == 0 || at == len(data) {
		return 0
	}
	// The series of one moment come together, with the same text for their time.
	if end := at + len(p.lastEnd); end > at && end <= len(data) && string(data[at:end]) == string(p.lastEnd) && p.setTime(p.lastUnits) {
		return end
	}
	if data[at] == ' ' {
		units, digits := decimal.Digits(0, data[at+1:])
		if digits == 0 || digits > decimal.MostDigits || units > math.MaxInt64 || !p.setTime(int64(units)) {
			return 0
		}
		start := at
		at += 1 + digits
		if at < len(data) && data[at] == '\n' {
			p.lastEnd, p.lastUnits = append(p.lastEnd[:0], data[start:at+1]...), int64(units)
		}
	} else {
		p.setNoTime()
	}
	if at < len(data) && data[at] == '\r' {
		at++
	}
	if at == len(data) || data[at] != '\n' {
		return 0
	}
	return at + 1
}

var plainName = func() (plain [256]bool) {
	for c := '!'; c <= '~'; c++ {
		plain[c] = c != ',' && c != '=' && c != '\\'
	}
	return plain
}()

// parseNumber reads the number that starts text, and returns its length, or 0 if there is no plain one.
func parseNumber(text []byte, value *block.Scalar) int {
	at := 0
	if len(text) > 0 && text[0] == '-' {
		at++
	}
	negative := at > 0
	var mantissa uint64
	digits := 0
	for ; at+digits < len(text) && text[at+digits]-'0' <= 9; digits++ { // mostly too few for decimal.Digits to pay
		mantissa = mantissa*10 + uint64(text[at+digits]-'0')
	}
	at += digits
	if digits == 0 {
		return 0
	}
	if at < len(text) && text[at] == 'i' {
		if digits >= decimal.MostDigits {
			return 0
		}
		integer := int64(mantissa)
		if negative {
			integer = -integer
		}
		*value = block.Scalar{Kind: block.Integer, Text: text[:at], Number: float64(integer)}
		return at + 1
	}
	decimals := 0
	if at < len(text) && text[at] == '.' {
		mantissa, decimals = decimal.Digits(mantissa, text[at+1:])
		at += 1 + decimals
	}
	exponent := at
	for at < len(text) && text[at] > ' ' && text[at] != ',' {
		at++
	}
	value.Kind, value.Text = block.Decimal, text[:at]
	if number, quick := decimal.Float(mantissa, digits+decimals, decimals); quick && exponent == at {
		if value.Number = number; negative {
			value.Number = -value.Number
		}
		return at
	}
	var err error
	value.Number, err = strconv.ParseFloat(string(value.Text), 64)
	if err != nil || exponent < at && text[exponent]|0x20 != 'e' {
		return 0
	}
	return at
}

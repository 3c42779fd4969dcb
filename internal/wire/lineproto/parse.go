// Package lineproto parses InfluxDB's line protocol. It does no I/O.
package lineproto

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/influxdata/line-protocol/v2/lineprotocol"

	"github.com/ingestd/ingestd/internal/block"
)

// Tag is a name and a value, with no escapes left.
type Tag struct{ Name, Value []byte }

// Field is a name and a value.
type Field struct {
	Name  []byte
	Value block.Scalar
}

// Parser holds the last line parsed. Its slices last until the next one, or until that line's memory changes.
type Parser struct {
	// Precision is the unit of times, in nanoseconds, or AutoPrecision. With 0 it is not declared, and is 1 for a time that leaves no doubt.
	Precision int64
	// Now is the time of a line that has none, before it is cut to the precision.
	Now int64

	Measurement []byte
	Tags        []Tag
	Fields      []Field
	Time        int64
	// Untimed is set if the line had no time of its own.
	Untimed bool

	text, lastEnd []byte
	lastUnits     int64
}

// ErrNoFields is the error of a line without any space.
var ErrNoFields = errors.New("it has no fields, which follow the measurement and its tags after a space")

// ErrNoPrecision ends the error of a line whose time is likely not in nanoseconds.
var ErrNoPrecision = errors.New("declare the unit as the precision of the request or the feed")

// Parse reads one line that is not blank, with InfluxData's decoder.
// After an error, Measurement is still set if that much could be read.
func (p *Parser) Parse(line []byte) error {
	p.Measurement, p.Tags, p.Fields, p.text = nil, p.Tags[:0], p.Fields[:0], p.text[:0]
	if !bytes.ContainsAny(line, " \t\\") { // as is each row of a CSV that is sent here by mistake, so this must be quick
		p.Measurement, _, _ = bytes.Cut(bytes.TrimSuffix(line, []byte{'\r'}), []byte{','})
		return ErrNoFields
	}
	decoder := lineprotocol.NewDecoderWithBytes(protectBackslashes(line))
	decoder.Next()
	measurement, err := decoder.Measurement()
	if err != nil {
		return reword(err)
	}
	p.Measurement = p.keep(measurement)
	if err := p.parseTags(decoder); err != nil {
		return reword(err)
	}
	if err := p.parseFields(decoder); err != nil {
		return reword(err)
	}
	digits, err := decoder.TimeBytes()
	if err != nil {
		return reword(err)
	}
	if digits == nil {
		p.setNoTime()
	} else if units, err := strconv.ParseInt(string(digits), 10, 64); err == nil && p.Precision == 0 && !p.setTime(units) {
		return fmt.Errorf("%w: %w", block.CheckBareCount(units), ErrNoPrecision)
	} else if err != nil || !p.setTime(units) {
		return fmt.Errorf("the time %.64s is not valid at this precision: 64-bit nanoseconds span the years 1678 to 2261", digits)
	}
	if decoder.Next() {
		return errors.New("text follows the end of the line")
	}
	return nil
}

func (p *Parser) parseTags(decoder *lineprotocol.Decoder) error {
	for {
		name, value, err := decoder.NextTag()
		if err != nil {
			return err
		} else if name == nil {
			break
		}
		p.Tags = append(p.Tags, Tag{p.keep(name), p.keep(value)})
	}
	slices.SortFunc(p.Tags, func(a, b Tag) int { return bytes.Compare(a.Name, b.Name) })
	for i := 1; i < len(p.Tags); i++ {
		if bytes.Equal(p.Tags[i-1].Name, p.Tags[i].Name) {
			return fmt.Errorf("the tag %.64q is given twice", p.Tags[i].Name)
		}
	}
	return nil
}

func (p *Parser) parseFields(decoder *lineprotocol.Decoder) error {
	for {
		name, kind, text, err := decoder.NextFieldBytes()
		if err != nil || name == nil {
			return err
		}
		value, err := lineprotocol.NewValueFromBytes(kind, text)
		if err != nil {
			return fmt.Errorf("field %.64q: %w", name, err)
		}
		scalar := block.Scalar{Kind: block.Integer, Text: p.keep(text)}
		switch kind {
		case lineprotocol.Int:
			scalar.Number = float64(value.IntV())
		case lineprotocol.Uint:
			scalar.Number = float64(value.UintV())
		case lineprotocol.Float:
			scalar.Kind, scalar.Number = block.Decimal, value.FloatV()
		case lineprotocol.Bool:
			scalar.Kind = block.Truth
			if value.BoolV() {
				scalar.Number = 1
			}
		default:
			scalar.Kind = block.Words
		}
		p.Fields = append(p.Fields, Field{p.keep(name), scalar})
	}
}

// keep copies a token, which the decoder may overwrite with its next.
func (p *Parser) keep(token []byte) []byte {
	p.text = append(p.text, token...)
	return p.text[len(p.text)-len(token):]
}

func (p *Parser) setTime(units int64) bool {
	precision := p.Precision
	switch p.Time, p.Untimed = units, false; precision {
	case 0:
		return block.CheckBareCount(units) == nil
	case AutoPrecision:
		precision = guessPrecision(units)
	}
	p.Time *= precision
	return precision == 1 || units <= math.MaxInt64/precision && units >= math.MinInt64/precision
}

func (p *Parser) setNoTime() { p.Time, p.Untimed = p.Now-p.Now%max(p.Precision, 1), true }

// reword drops the decoder's line number, which is always 1.
func reword(err error) error {
	if decodeErr, ok := errors.AsType[*lineprotocol.DecodeError](err); ok {
		return fmt.Errorf("column %d: %w", decodeErr.Column, decodeErr.Err)
	}
	return err
}

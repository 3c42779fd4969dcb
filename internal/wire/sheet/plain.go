package sheet

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/decimal"
)

// Nearly every row of a large file has a time, plain names and plain numbers. The code here reads such a row several
// times as fast as the general code does, and leaves every other row to that. A fuzz test holds the two equal.

// plainNumber is an optional minus, digits, and perhaps a decimal mark with more digits.
type plainNumber struct {
	negative         bool
	mantissa         uint64
	digits, decimals int
}

// readStart reads the plain number that starts some text, and returns its length, or 0 if there is none.
func (p *plainNumber) readStart(text []byte, mark byte) int {
	at := 0
	if p.negative = len(text) > 0 && text[0] == '-'; p.negative {
		at++
	}
	p.mantissa, p.digits, p.decimals = 0, 0, 0
	for ; at < len(text) && text[at]-'0' <= 9; at, p.digits = at+1, p.digits+1 { // mostly too few for decimal.Digits to pay
		p.mantissa = p.mantissa*10 + uint64(text[at]-'0')
	}
	if p.digits == 0 {
		return 0
	} else if at == len(text) || text[at] != mark {
		return at
	}
	if p.mantissa, p.decimals = decimal.Digits(p.mantissa, text[at+1:]); p.decimals == 0 {
		return 0
	}
	p.digits += p.decimals
	return at + 1 + p.decimals
}

// read reports whether the whole text is a plain number.
func (p *plainNumber) read(text []byte, mark byte) bool {
	return len(text) > 0 && p.readStart(text, mark) == len(text)
}

// float reports false for a number that a float64 may not hold to the last digit.
func (p *plainNumber) float() (number float64, quick bool) {
	if number, quick = decimal.Float(p.mantissa, p.digits, p.decimals); p.negative {
		number = -number
	}
	return number, quick && p.mantissa < 1<<53
}

// isDate spares plain numbers the slow pattern, which none of them matches.
func isDate(text []byte) bool { return !new(plainNumber).read(text, '.') && dateLike.Match(text) }

// isNumber spares plain numbers the slow pattern, which all of them match.
func isNumber(text []byte) bool { return new(plainNumber).read(text, '.') || numberLike.Match(text) }

// plainRows adds the lines of a long table straight to its columns.
type plainRows struct {
	*Reader
	// inName marks the bytes of a plain name: visible ASCII but for quotes and the separator.
	inName [256]bool
	row    Row
	times  *timing
	// The series of one moment mostly come together, with the same text for their time.
	lastTimeText []byte
	lastTime     int64
	// timeRepeats is set if the current line's time starts with that text.
	timeRepeats bool
}

// planPlainRows returns nil unless the file is one long table of names and numbers, none of which needs more than parsing.
func (r *Reader) planPlainRows() *plainRows {
	holdsNames := func(c *column) bool { return c.role == identity && c.field == nil && c.target != topology.ShotColumn }
	holdsNumbers := func(c *column) bool {
		return c.role == field && c.field != nil && c.field.Type.Numeric() && len(c.field.Shape) == 0 && c.scale == 1
	}
	separator, times := r.grid.separator, r.timings[0]
	switch {
	case r.grid.splitter == nil || !strings.ContainsRune("\t;|,", rune(separator)) || separator == r.numbers.decimal:
		return nil
	case times.read == nil || times.column == nil || times.date != nil || len(times.parts)+len(r.zones)+len(r.pivoted) > 0 || r.counts || len(r.options.Missing) > 0:
		return nil
	case len(r.tables) > 1 || r.tables[0].channel != nil || !slices.Equal(r.tables[0].sources, r.read) || !slices.ContainsFunc(r.read, holdsNumbers):
		return nil
	case slices.ContainsFunc(r.read, func(c *column) bool { return c.problem != nil || !holdsNames(c) && !holdsNumbers(c) }):
		return nil
	}
	p := &plainRows{Reader: r, times: times, row: Row{Cells: make([]Cell, len(r.columns))}}
	for char := byte('!'); char <= '~'; char++ {
		p.inName[char] = char != '"' && char != separator
	}
	return p
}

// addLines adds whole lines for as long as they are plain, and the chunk has room.
func (p *plainRows) addLines(data []byte, firstLine int) (size, lines int) {
	for t := p.tables[0]; p.size < chunkBytes; lines++ {
		length := p.split(data[size:])
		if length == 0 || !p.findTime() {
			break
		}
		for i, c := range p.read {
			cell := c.cell
			if c.field == nil {
				cell = p.row.Cells[c.index].Text
			}
			t.Columns[i].AppendCell(cell)
			c.seen, p.size = true, p.size+4+len(cell)
		}
		p.Rows++
		p.endRow(t, firstLine+lines, p.lastTime)
		size += length
	}
	return size, lines
}

// split finds the cells of the line that starts data, and converts its numbers. It returns the line's length, or 0 if it is not plain.
func (p *plainRows) split(data []byte) int {
	at := 0
	for i, c := range p.columns {
		rest, length := data[at:], 0
		if c.role == field {
			length = p.convert(c, rest)
		} else if length = p.nameLength(c, rest); length > 0 && (rest[0] == '\'' || rest[0] == '#') { // guarded text, or a comment
			return 0
		}
		if length == 0 || length == len(rest) || i < len(p.columns)-1 && rest[length] != p.grid.separator {
			return 0
		}
		p.row.Cells[i].Text, at = rest[:length], at+length+1
	}
	if data[at-1] == '\r' && at < len(data) {
		at++
	}
	if names := p.grid.Names; data[at-1] != '\n' || len(names) > 0 && string(p.row.Cells[0].Text) == names[0] { // it may repeat the header
		return 0
	}
	return at
}

// nameLength measures the plain text that starts some data. It may have single spaces inside, as a date with a time does.
func (p *plainRows) nameLength(c *column, data []byte) (length int) {
	if c == p.times.column {
		if p.timeRepeats = bytes.HasPrefix(data, p.lastTimeText); p.timeRepeats {
			length = len(p.lastTimeText)
		}
	}
	for length < len(data) && (p.inName[data[length]] || data[length] == ' ' && length > 0 && length+1 < len(data) && p.inName[data[length+1]]) {
		length++
	}
	return length
}

func (p *plainRows) findTime() bool {
	text := p.row.Cells[p.times.column.index].Text
	if p.timeRepeats && len(text) == len(p.lastTimeText) {
		return true
	}
	at, err := p.times.read(&p.row, 0)
	if err == nil {
		p.lastTime, p.lastTimeText = at, append(p.lastTimeText[:0], text...)
	}
	return err == nil
}

// convert leaves the plain number that starts some data in the column's cell, and returns its length, or 0.
func (p *plainRows) convert(c *column, data []byte) int {
	var plain plainNumber
	length := plain.readStart(data, p.numbers.decimal)
	number, quick := plain.float()
	switch {
	case length == 0 || !quick:
		return 0
	case c.field.Type == topology.Float64:
		c.cell = binary.LittleEndian.AppendUint64(c.cell[:0], math.Float64bits(number))
		return length
	}
	value := block.Scalar{Kind: block.Integer, Text: data[:length], Number: number}
	if plain.decimals > 0 {
		value.Kind = block.Decimal
		p.numbers.text = append(p.numbers.text[:0], value.Text...)
		p.numbers.text[length-plain.decimals-1], value.Text = '.', p.numbers.text
	}
	var err error
	if c.cell, err = block.AppendScalar(c.cell[:0], c.field.Type, &value); err != nil {
		return 0
	}
	return length
}

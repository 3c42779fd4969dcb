package frames

import (
	"cmp"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// worthPassingOn is the bytes of rows from which a call of the sink costs less than copying them.
const worthPassingOn = 4 << 10

// gather adds a unit's samples to the plain rows.
func (d *Decoder) gather(samples []byte, rows int) {
	switch {
	case d.Planar:
		for group := cmp.Or(d.GroupRows, rows); len(samples) > 0; samples = samples[group*d.rowSize:] {
			d.interleave(samples, group, group*d.sample.Size)
		}
	case d.Scratchpad == 0 && len(samples) >= worthPassingOn:
		d.flush()
		d.sink.Rows(samples)
	case d.Scratchpad == 0:
		d.gathered = append(d.gathered, samples...)
	default:
		d.dropScratchpads(samples)
	}
}

// dropScratchpads adds whole rows without their scratchpads. A row is too short for a call of copy to pay,
// so it is moved in pieces of a fixed size, the last of which the next row overwrites.
func (d *Decoder) dropScratchpads(rows []byte) {
	const piece = 64
	size, end := d.plainSize, len(d.gathered)
	gathered := slices.Grow(d.gathered, len(rows)+piece)[:end+len(rows)+piece]
	for ; len(rows) >= d.rowSize+piece; rows, end = rows[d.rowSize:], end+size {
		for at := 0; at < size; at += piece {
			moved := [piece]byte(rows[at:])
			*(*[piece]byte)(gathered[end+at:]) = moved
		}
	}
	for d.gathered = gathered[:end]; len(rows) > 0; rows = rows[d.rowSize:] {
		d.gathered = append(d.gathered, rows[:size]...)
	}
}

// interleave adds rows from channels that start a stride apart.
func (d *Decoder) interleave(planes []byte, rows, stride int) {
	start, size := len(d.gathered), d.sample.Size
	d.gathered = slices.Grow(d.gathered, rows*d.plainSize)[:start+rows*d.plainSize]
	for channel := 0; channel < d.channels && rows > 0; channel++ {
		into, plane := d.gathered[start+channel*size:], planes[channel*stride:][:rows*size]
		switch size {
		case 1:
			copyToChannel[uint8](into, plane, d.channels)
		case 2:
			copyToChannel[uint16](into, plane, d.channels)
		case 4:
			copyToChannel[uint32](into, plane, d.channels)
		default:
			copyToChannel[uint64](into, plane, d.channels)
		}
	}
}

func copyToChannel[T block.Number](into, plane []byte, channels int) {
	rows := block.View[T](into)
	for row, value := range block.View[T](plane) {
		rows[row*channels] = value
	}
}

// Unpack leaves each of a column's integers with its own bits alone. Offset binary has zero at the middle of the range.
func (s Sample) Unpack(column []byte, offsetBinary bool) {
	width := 8 * s.Type.Size()
	bits := cmp.Or(s.Bits, width)
	switch above, below := width-bits-s.Shift, width-bits; {
	case below == 0 && !offsetBinary:
	case s.Type == topology.Int8:
		unpack(block.View[int8](column), above, below, offsetBinary)
	case s.Type == topology.Uint8:
		unpack(column, above, below, false)
	case width == 16 && s.Type.Signed():
		unpack(block.View[int16](column), above, below, offsetBinary)
	case width == 16:
		unpack(block.View[uint16](column), above, below, false)
	case s.Type.Signed():
		unpack(block.View[int32](column), above, below, offsetBinary)
	default:
		unpack(block.View[uint32](column), above, below, false)
	}
}

func unpack[T int8 | uint8 | int16 | uint16 | int32 | uint32](values []T, above, below int, offsetBinary bool) {
	var sign T
	if offsetBinary {
		sign = 1 << (8*len(block.Bytes([]T{0})) - 1)
	}
	for i, value := range values {
		values[i] = (value<<(above&31) ^ sign) >> (below & 31)
	}
}

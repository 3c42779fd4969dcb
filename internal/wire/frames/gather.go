package frames

import (
	"cmp"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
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
	case len(samples) >= worthPassingOn:
		d.flush()
		d.sink.Rows(samples, d.rowSize)
	case d.Scratchpad == 0:
		d.gathered = append(d.gathered, samples...)
	default:
		for row := range slices.Chunk(samples, d.rowSize) {
			d.gathered = append(d.gathered, row[:d.plainSize]...)
		}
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

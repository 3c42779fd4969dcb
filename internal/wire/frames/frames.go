// Package frames turns a digitizer's stream into rows, and those into a column a channel. It does no I/O.
package frames

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Sample is how a digitizer writes one number.
type Sample struct {
	Type      topology.Type
	BigEndian bool
	// Bits, if set, is how many of an integer's are the sample, above Shift others.
	Bits, Shift int
}

// ParseSample reads a name such as int16le.
func ParseSample(name string) (Sample, error) {
	var names []string
	ofOneByte := []string{topology.Int8.String(), topology.Uint8.String()}
	if slices.Contains(ofOneByte, name) {
		t, err := topology.ParseType(name)
		return Sample{Type: t}, err
	}
	for _, t := range []topology.Type{
		topology.Int16, topology.Uint16, topology.Int32, topology.Uint32, topology.Float32, topology.Float64,
	} {
		for _, order := range []string{"le", "be"} {
			if name == t.String()+order {
				return Sample{Type: t, BigEndian: order == "be"}, nil
			}
			names = append(names, t.String()+order)
		}
	}
	return Sample{}, fmt.Errorf("unknown sample format %q%s", name, suggest.Hint(name, append(names, ofOneByte...)))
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

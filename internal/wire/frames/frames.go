// Package frames turns a digitizer's interleaved rows into a column a channel. It does no I/O.
package frames

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/suggest"
	"github.com/ingestd/ingestd/internal/topology"
)

// Sample is how a digitizer writes one number.
type Sample struct {
	Type      topology.Type
	BigEndian bool
}

// ParseSample reads a name such as int16le.
func ParseSample(name string) (Sample, error) {
	var names []string
	for _, t := range []topology.Type{
		topology.Int16, topology.Uint16, topology.Int32, topology.Uint32, topology.Float32, topology.Float64,
	} {
		for _, order := range []string{"le", "be"} {
			if name == t.String()+order {
				return Sample{t, order == "be"}, nil
			}
			names = append(names, t.String()+order)
		}
	}
	return Sample{}, fmt.Errorf("unknown sample format %q%s", name, suggest.Hint(name, names))
}

// Splitter splits rows, and reuses its memory from call to call.
type Splitter struct {
	Sample   Sample
	Channels int
	planar   []byte
	columns  [][]byte
}

// RowSize is the bytes of one row.
func (s *Splitter) RowSize() int { return s.Channels * s.Sample.Type.Size() }

// Split returns the little-endian values of each channel of whole rows. They last until the next call.
func (s *Splitter) Split(rows []byte) [][]byte {
	// Columns a power of two apart would all compete for the same few cache lines.
	const cacheLine = 64
	columnSize := len(rows) / s.Channels
	stride := (columnSize+cacheLine-1)/cacheLine*cacheLine | cacheLine
	s.planar = slices.Grow(s.planar[:0], stride*s.Channels)[:stride*s.Channels]
	switch s.Sample.Type.Size() {
	case 2:
		split(block.View[uint16](s.planar), block.View[uint16](rows), s.Channels)
	case 4:
		split(block.View[uint32](s.planar), block.View[uint32](rows), s.Channels)
	default:
		split(block.View[uint64](s.planar), block.View[uint64](rows), s.Channels)
	}
	if s.Sample.BigEndian {
		swapBytes(s.planar, s.Sample.Type.Size())
	}
	s.columns = s.columns[:0]
	for channel := range s.Channels {
		s.columns = append(s.columns, s.planar[channel*stride:][:columnSize])
	}
	return s.columns
}

// split works through tiles of rows that stay in the first-level cache while every channel is picked from them.
func split[T block.Number](planar, rows []T, channels int) {
	const tileValues = 4096
	stride, count, tileRows := len(planar)/channels, len(rows)/channels, max(tileValues/channels, 32)
	for first := 0; first < count; first += tileRows {
		tile := rows[first*channels : min(first+tileRows, count)*channels]
		for channel := range channels {
			column := planar[channel*stride+first:][:len(tile)/channels]
			for row := range column {
				column[row] = tile[row*channels+channel]
			}
		}
	}
}

func swapBytes(data []byte, size int) {
	words := block.View[uint64](data)
	for i, word := range words {
		switch size {
		case 2:
			words[i] = word&0x00FF00FF00FF00FF<<8 | word>>8&0x00FF00FF00FF00FF
		case 4:
			words[i] = bits.RotateLeft64(bits.ReverseBytes64(word), 32)
		default:
			words[i] = bits.ReverseBytes64(word)
		}
	}
}

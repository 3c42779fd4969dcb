// Package frames turns a digitizer's stream into rows, and those into a column a channel. It does no I/O.
package frames

import (
	"fmt"
	"math/bits"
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

// Splitter splits rows, and reuses its memory from call to call.
type Splitter struct {
	Sample   Sample
	Channels int
	// Elements is the count of numbers in one sample of a channel, if that is an array.
	Elements int
	portable bool // lets a test hold the paths against each other
	planar   []byte
	columns  [][]byte
}

// RowSize is the bytes of one row.
func (s *Splitter) RowSize() int { return s.Channels * max(s.Elements, 1) * s.Sample.Type.Size() }

// Free lets go of the memory of earlier calls.
func (s *Splitter) Free() { s.planar, s.columns = nil, nil }

// Split returns the little-endian values of each channel of whole rows. They last until the next call. Arrays may stay among the rows, and change those.
func (s *Splitter) Split(rows []byte) [][]byte {
	if s.Elements > 1 || s.Sample.Type.Size() == 1 {
		return s.splitArrays(rows)
	}
	// Columns a power of two apart would all compete for the same few cache lines.
	const cacheLine = 64
	columnSize := len(rows) / s.Channels
	stride := (columnSize+cacheLine-1)/cacheLine*cacheLine | cacheLine
	s.planar = slices.Grow(s.planar[:0], stride*s.Channels)[:stride*s.Channels]
	size, done := s.Sample.Type.Size(), 0
	if !s.portable {
		done = splitByVectors(s.planar, rows, s.Channels, size)
	}
	switch {
	case s.Channels == 1:
		copy(s.planar, rows)
	case size == 2:
		if done == 0 && s.Channels%4 == 0 {
			done = splitByFours(block.View[uint64](s.planar), block.View[uint64](rows), s.Channels/4)
		}
		split(block.View[uint16](s.planar), block.View[uint16](rows), s.Channels, done)
	case size == 4:
		split(block.View[uint32](s.planar), block.View[uint32](rows), s.Channels, done)
	default:
		split(block.View[uint64](s.planar), block.View[uint64](rows), s.Channels, done)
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

// splitArrays copies only if it has to, since a row may take much of the memory.
func (s *Splitter) splitArrays(rows []byte) [][]byte {
	rowSize, columnSize := s.RowSize(), len(rows)/s.Channels
	if cell := rowSize / s.Channels; s.Channels > 1 && len(rows) > rowSize {
		s.planar = slices.Grow(s.planar[:0], len(rows))[:len(rows)]
		for at := 0; at < len(rows); at += cell {
			copy(s.planar[at%rowSize/cell*columnSize+at/rowSize*cell:], rows[at:at+cell])
		}
		rows = s.planar
	}
	if size := s.Sample.Type.Size(); s.Sample.BigEndian {
		swapBytes(rows, size)
		for rest := range slices.Chunk(rows[len(rows)&^7:], size) {
			slices.Reverse(rest)
		}
	}
	s.columns = slices.AppendSeq(s.columns[:0], slices.Chunk(rows, columnSize))
	return s.columns
}

// split works through tiles of rows that stay in the first-level cache while every channel is picked from them.
func split[T block.Number](planar, rows []T, channels, firstRow int) {
	const tileValues = 4096
	stride, count, tileRows := len(planar)/channels, len(rows)/channels, max(tileValues/channels, 32)
	for first := firstRow; first < count; first += tileRows {
		tile := rows[first*channels : min(first+tileRows, count)*channels]
		for channel := range channels {
			column := planar[channel*stride+first:][:len(tile)/channels]
			for row := range column {
				column[row] = tile[row*channels+channel]
			}
		}
	}
}

// splitByFours moves 16-bit values four rows and four channels at a time, as four
// 64-bit words that it transposes in registers. It returns the count of rows done.
func splitByFours(planar, rows []uint64, wordsPerRow int) int {
	const tileQuads, lowHalves, evenQuarters = 32, 0x00000000FFFFFFFF, 0x0000FFFF0000FFFF
	stride, quads := len(planar)/(4*wordsPerRow), len(rows)/(4*wordsPerRow)
	for first := 0; first < quads; first += tileQuads {
		count := min(tileQuads, quads-first)
		for word := range wordsPerRow {
			columns := planar[4*word*stride+first:]
			out0, out1, out2, out3 := columns[:count], columns[stride:][:count], columns[2*stride:][:count], columns[3*stride:][:count]
			at := 4*first*wordsPerRow + word
			for quad := range out0 {
				a, b, c, d := rows[at], rows[at+wordsPerRow], rows[at+2*wordsPerRow], rows[at+3*wordsPerRow]
				at += 4 * wordsPerRow
				ab, cd := (a>>16^b)&evenQuarters, (c>>16^d)&evenQuarters
				a, b, c, d = a^ab<<16, b^ab, c^cd<<16, d^cd
				ac, bd := (a>>32^c)&lowHalves, (b>>32^d)&lowHalves
				out0[quad], out1[quad], out2[quad], out3[quad] = a^ac<<32, b^bd<<32, c^ac, d^bd
			}
		}
	}
	return 4 * quads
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

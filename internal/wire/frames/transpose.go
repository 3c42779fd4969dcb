package frames

import (
	"math/bits"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
)

// table is rows in memory, each of which starts a stride after the last.
type table struct {
	data         []byte
	rows, stride int
}

// transposePortably appends rows that have nothing between them to the columns.
func (s *Splitter) transposePortably(from table) {
	switch size := s.Sample.Type.Size(); {
	case s.Channels == 1:
		copy(s.planar[s.splitRows*size:], from.data)
	case size == 2:
		done := 0
		if s.Channels%4 == 0 {
			done = splitByFours(block.View[uint64](s.planar[s.splitRows*size:]), s.columnStride/8, block.View[uint64](from.data), s.Channels/4)
		}
		split[uint16](s, from, done)
	case size == 4:
		split[uint32](s, from, 0)
	default:
		split[uint64](s, from, 0)
	}
}

// split works through tiles of rows that stay in the first-level cache while every channel is picked from them.
func split[T block.Number](s *Splitter, from table, firstRow int) {
	const tileValues = 4096
	planar, rows, channels := block.View[T](s.planar)[s.splitRows:], block.View[T](from.data), s.Channels
	stride, tileRows := s.columnStride/s.Sample.Type.Size(), max(tileValues/channels, 32)
	for first := firstRow; first < from.rows; first += tileRows {
		tile := rows[first*channels : min(first+tileRows, from.rows)*channels]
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
func splitByFours(planar []uint64, stride int, rows []uint64, wordsPerRow int) int {
	const tileQuads, lowHalves, evenQuarters = 32, 0x00000000FFFFFFFF, 0x0000FFFF0000FFFF
	quads := len(rows) / (4 * wordsPerRow)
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

// swapBytes changes the byte order of numbers of some size.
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
	for rest := range slices.Chunk(data[len(data)&^7:], size) {
		slices.Reverse(rest)
	}
}

package zstdframe

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	// The lowest numbers for a distance stand for recent ones, which are not used here.
	recentOffsets = 3
	// From shortLengths on, a length's symbol is longLengthSymbols more than the place of its highest bit.
	shortLengths, longLengthSymbols = 64, 19
)

// sequenceCoder writes the sequences section of a block whose matches are all one word long.
type sequenceCoder struct {
	lengths, distances fse
	// Word has pending bits that are not written yet.
	word, pending, lengthState, distanceState uint64
}

// lengthCode returns the symbol for a count of literals, and how many of its low bits follow that.
func lengthCode(literals uint32) (symbol, extraBits uint32) {
	if literals < shortLengths {
		code := shortLengthCodes[literals]
		return uint32(code.symbol), uint32(code.extraBits)
	}
	extraBits = uint32(bits.Len32(literals)) - 1
	return extraBits + longLengthSymbols, extraBits
}

var shortLengthCodes = func() (codes [shortLengths]struct{ symbol, extraBits uint8 }) {
	length := 0
	for symbol, extraBits := range [...]uint8{16: 1, 1, 1, 1, 2, 2, 3, 3, 4} {
		for range 1 << extraBits {
			codes[length].symbol, codes[length].extraBits = uint8(symbol), extraBits
			length++
		}
	}
	return codes
}()

// distanceCode is lengthCode for a distance, with the number that stands for it. Its symbol is the place of that number's highest bit.
func distanceCode(distance uint32) (offset, symbol uint32) {
	return distance + recentOffsets, uint32(bits.Len32(distance+recentOffsets)) - 1
}

// appendSection takes one or more repeats, of a block with so many literals.
func (c *sequenceCoder) appendSection(dst []byte, repeats []repeat, literals int) []byte {
	const ownCode, oneSymbol, symbolOfWordSize = 2, 1, wordSize - 3
	c.learn(repeats, literals)
	if count := len(repeats); count < 0x80 {
		dst = append(dst, byte(count))
	} else {
		dst = append(dst, byte(0x80|count>>8), byte(count))
	}
	dst = append(dst, ownCode<<6|ownCode<<4|oneSymbol<<2)
	dst = append(c.distances.appendDescription(c.lengths.appendDescription(dst)), symbolOfWordSize)
	dst = slices.Grow(dst, wordSize*(len(repeats)+2))
	return dst[:len(dst)+c.write(dst[len(dst):cap(dst)], repeats)]
}

// learn counts only some of many repeats, and so makes codes for all symbols that the block could have.
func (c *sequenceCoder) learn(repeats []repeat, literals int) {
	const enough = 1000
	var lengths, distances [mostSymbols]int
	for i := 0; i < len(repeats); i += 1 + len(repeats)/enough {
		length, _ := lengthCode(repeats[i].literals)
		_, distance := distanceCode(repeats[i].distance)
		lengths[length]++
		distances[distance]++
	}
	longest, _ := lengthCode(uint32(literals))
	_, furthest := distanceCode(largestBlock)
	c.lengths.learn(lengths[:max(longest, 1)+1]) // a code of one symbol would have a form of its own
	c.distances.learn(distances[:furthest+1])
}

// write goes from the last repeat to the first, since a decoder reads backwards. Each takes at most 49 bits, and out has 16 bytes to spare.
func (c *sequenceCoder) write(out []byte, repeats []repeat) (written int) {
	c.word, c.pending = 0, 0
	for left := len(repeats); left > 0; left-- {
		if hasBMI2 && left < len(repeats) {
			written += writeRepeats(c, &out[written], &repeats[0], left)
			break
		}
		each := repeats[left-1]
		length, extraBits := lengthCode(each.literals)
		offset, distance := distanceCode(each.distance)
		if left == len(repeats) {
			c.lengthState, c.distanceState = c.lengths.start(length), c.distances.start(distance)
		} else {
			c.distanceState = c.putSymbol(&c.distances, c.distanceState, distance)
			c.lengthState = c.putSymbol(&c.lengths, c.lengthState, length)
		}
		c.put(uint64(each.literals), uint64(extraBits))
		c.put(uint64(offset), uint64(distance))
		binary.LittleEndian.PutUint64(out[written:], c.word)
		written, c.word, c.pending = written+int(c.pending/8), c.word>>(c.pending&56), c.pending%8
	}
	c.put(c.distanceState, stateBits)
	c.put(c.lengthState, stateBits)
	c.put(1, 1)
	binary.LittleEndian.PutUint64(out[written:], c.word)
	return written + int(c.pending+7)/8
}

func (c *sequenceCoder) putSymbol(code *fse, state uint64, symbol uint32) (next uint64) {
	next, width := code.step(state, symbol)
	c.put(state, width)
	return next
}

// put adds so many low bits of a number to the pending ones.
func (c *sequenceCoder) put(number, width uint64) {
	c.word, c.pending = c.word|number&(1<<(width%64)-1)<<(c.pending%64), c.pending+width
}

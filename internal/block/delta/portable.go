package delta

import (
	"encoding/binary"
	"math"
)

// These are the steps of packing in plain Go. They serve other processors, ragged ends and very wide differences.

// subtractPortably fills deltas from up to 129 values, and pads them with the least. It also returns each miniblock's greatest.
func subtractPortably[T Integer](deltas *[blockLength]int32, values []T) (least, firstGreatest, secondGreatest int32) {
	length := min(len(values)-1, blockLength)
	least = math.MaxInt32
	for i := range length {
		deltas[i] = int32(values[i+1]) - int32(values[i])
		least = min(least, deltas[i])
	}
	for i := length; i < blockLength; i++ {
		deltas[i] = least
	}
	firstGreatest, secondGreatest = least, least
	for i := range miniblockLength {
		firstGreatest, secondGreatest = max(firstGreatest, deltas[i]), max(secondGreatest, deltas[miniblockLength+i])
	}
	return least, firstGreatest, secondGreatest
}

// packPortably writes the excess of each difference over the least in so many bits, lowest bit first.
func packPortably(dst []byte, deltas *[miniblockLength]int32, least int32, width int) {
	var pending uint64
	held := 0
	for _, difference := range deltas {
		pending |= uint64(uint32(difference-least)) << (held & 63)
		if held += width; held >= 32 {
			binary.LittleEndian.PutUint32(dst, uint32(pending))
			dst, pending, held = dst[4:], pending>>32, held-32
		}
	}
}

// unpackPortably undoes packPortably for a multiple of 32 numbers, but leaves the least out.
func unpackPortably(excess []int32, packed []byte, width int) {
	var pending uint64
	held, mask := 0, uint64(1)<<width-1
	for i := range excess {
		if held < width {
			pending |= uint64(binary.LittleEndian.Uint32(packed)) << (held & 63)
			packed, held = packed[4:], held+32
		}
		excess[i], pending, held = int32(pending&mask), pending>>(width&63), held-width
	}
}

// accumulatePortably fills the values after the first, each from the one before it.
func accumulatePortably[T Integer](values []T, excess *[blockLength]int32, least int32) {
	value := int32(values[0])
	for i := range values[1:] {
		value += least + excess[i]
		values[1+i] = T(value)
	}
}

func extremesPortably[T Integer](values []T) (least, greatest T) {
	least, greatest = values[0], values[0]
	for _, value := range values {
		least, greatest = min(least, value), max(greatest, value)
	}
	return least, greatest
}

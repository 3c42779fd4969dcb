package delta

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Each step takes the vector code where the processor and the input allow it, and otherwise its twin in portable.go.

var hasAVX2 = cpu.X86.HasAVX2

// The widest numbers that the vector code packs and unpacks.
const widestPacked, widestUnpacked, widestNarrow = 16, 25, 10

const vectorSize = 32

// narrowBlock is what the vector code has found out about a block of 16-bit counts, and packs from.
// Only that code uses its fields, at the offsets that vectorgen/narrow.go names.
type narrowBlock struct {
	_ [blockLength]int16 // the differences
	_ int32              // the least of them
	_ [2]uint8           // the widths of the miniblocks
	_ [vectorSize - 6]byte
}

// appendNarrowBlocks appends as many whole blocks as the quickest code takes, and returns the values from the last of those on.
func appendNarrowBlocks[T Integer](dst []byte, values []T) ([]byte, []T) {
	if !hasAVX2 || len(values) <= blockLength || unsafe.Sizeof(values[0]) != 2 {
		return dst, values
	}
	var blocks [8]narrowBlock
	for start, left := (*byte)(unsafe.Pointer(&blocks)), 0; left == 0 && len(values) > blockLength; {
		count := min((len(values)-1)/blockLength, len(blocks))
		switch first := any(&values[0]).(type) {
		case *int16:
			left = subtractNarrowInt16(start, first, count)
		case *uint16:
			left = subtractNarrowUint16(start, first, count)
		}
		if count -= left; count > 0 {
			dst = slices.Grow(dst, count*(largestHeader+blockLength*widestPacked/8)+overreach)
			dst, values = dst[:len(dst)+packNarrow(&dst[:cap(dst)][len(dst)], start, count)], values[count*blockLength:]
		}
	}
	return dst, values
}

func subtract[T Integer](deltas *[blockLength]int32, values []T) (least, firstGreatest, secondGreatest int32) {
	if !hasAVX2 || len(values) <= blockLength {
		return subtractPortably(deltas, values)
	}
	switch first := any(&values[0]).(type) {
	case *int16:
		return subtractInt16(deltas, first)
	case *uint16:
		return subtractUint16(deltas, first)
	}
	return subtractInt32(deltas, (*int32)(unsafe.Pointer(&values[0])))
}

func pack(dst []byte, deltas *[miniblockLength]int32, least int32, width int) {
	if !hasAVX2 || width > widestPacked || len(dst) < miniblockLength*width/8+overreach {
		packPortably(dst, deltas, least, width)
		return
	}
	packAVX2(&dst[0], deltas, least, width)
}

func unpack(excess []int32, packed []byte, width int) {
	if !hasAVX2 || width > widestUnpacked || len(packed) < len(excess)*width/8+overreach {
		unpackPortably(excess, packed, width)
		return
	}
	unpackAVX2(&excess[0], len(excess), &packed[0], width)
}

// unpackNarrowBlocks unpacks as many whole blocks as the quickest code takes, and returns the values from the last of those on.
func unpackNarrowBlocks[T Integer](values []T, s *stream) []T {
	if !hasAVX2 || unsafe.Sizeof(values[0]) != 2 || s.miniblocks != 2 {
		return values
	}
	data := s.data
	for len(values) > blockLength && len(data) > overreach {
		least, start := uint32(data[0]), 3
		if least >= 0x80 { // the varint has a second byte
			least, start = least&0x7F|uint32(data[1])<<7, 4
		}
		first, second := int(data[start-2]), int(data[start-1])
		end := start + miniblockLength/8*(first+second)
		if least >= 1<<14 || max(first, second) > widestNarrow || len(data) < end+overreach {
			break
		}
		unpackNarrowBlock((*int16)(unsafe.Pointer(&values[1])), &data[start], first, second, int32(least>>1)^-int32(least&1), int32(values[0]))
		values, data = values[blockLength:], data[end:]
	}
	s.data = data
	return values
}

func accumulate[T Integer](values []T, excess *[blockLength]int32, least int32) {
	switch {
	case !hasAVX2 || len(values) <= blockLength:
		accumulatePortably(values, excess, least)
	case unsafe.Sizeof(values[0]) == 2:
		accumulateInt16((*int16)(unsafe.Pointer(&values[1])), excess, least, int32(values[0]))
	default:
		accumulateInt32((*int32)(unsafe.Pointer(&values[1])), excess, least, int32(values[0]))
	}
}

// Extremes returns the least and the greatest of one or more values.
func Extremes[T Integer](values []T) (least, greatest T) {
	size := len(values) * int(unsafe.Sizeof(values[0]))
	if !hasAVX2 || size < 4*vectorSize {
		return extremesPortably(values)
	}
	var low, high uint32
	switch first := any(&values[0]).(type) {
	case *int16:
		low, high = extremesInt16(first, size)
	case *uint16:
		low, high = extremesUint16(first, size)
	case *int32:
		low, high = extremesInt32(first, size)
	case *uint32:
		low, high = extremesUint32(first, size)
	}
	return T(low), T(high)
}

// Index returns the first place of a value, or -1.
func Index[T Integer](values []T, wanted T) int {
	each, from := int(unsafe.Sizeof(wanted)), 0
	switch size := len(values) * each / vectorSize * vectorSize; {
	case !hasAVX2 || size == 0:
	case each == 2:
		from = findInt16((*int16)(unsafe.Pointer(&values[0])), size, int32(wanted)) / each
	default:
		from = findInt32((*int32)(unsafe.Pointer(&values[0])), size, int32(wanted)) / each
	}
	if at := slices.Index(values[from:], wanted); at >= 0 {
		return from + at
	}
	return -1
}

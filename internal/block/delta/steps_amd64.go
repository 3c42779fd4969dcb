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

// appendNarrowBlocks appends as many whole blocks as the quickest code takes, and returns the values from the last of those on.
func appendNarrowBlocks[T Integer](dst []byte, values []T) ([]byte, []T) {
	blocks, signBit := (len(values)-1)/blockLength, int32(0)
	if !hasAVX2 || blocks == 0 || unsafe.Sizeof(values[0]) != 2 {
		return dst, values
	} else if unsigned := ^T(0) > 0; unsigned {
		signBit = 1 << 15
	}
	dst = slices.Grow(dst, blocks*(largestHeader+blockLength*widestPacked/8)+overreach)
	written, left := packNarrowBlocks(&dst[:cap(dst)][len(dst)], (*int16)(unsafe.Pointer(&values[0])), blocks, signBit)
	return dst[:len(dst)+written], values[(blocks-left)*blockLength:]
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

// unpackNarrow unpacks a whole block by the quickest code, and reports false if that does not take it.
func unpackNarrow[T Integer](values []T, widths, packed []byte, least int32) bool {
	if !hasAVX2 || unsafe.Sizeof(values[0]) != 2 || len(values) <= blockLength || len(widths) != 2 ||
		max(widths[0], widths[1]) > widestNarrow || len(packed) < miniblockLength/8*int(widths[0]+widths[1])+overreach {
		return false
	}
	unpackNarrowBlock((*int16)(unsafe.Pointer(&values[1])), &packed[0], int(widths[0]), int(widths[1]), least, int32(values[0]))
	return true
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
	if !hasAVX2 || size < vectorSize {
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

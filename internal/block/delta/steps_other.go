//go:build !amd64

package delta

import "slices"

func appendNarrowBlocks[T Integer](dst []byte, values []T) ([]byte, []T) { return dst, values }

func subtract[T Integer](deltas *[blockLength]int32, values []T) (least, firstGreatest, secondGreatest int32) {
	return subtractPortably(deltas, values)
}

func pack(dst []byte, deltas *[miniblockLength]int32, least int32, width int) {
	packPortably(dst, deltas, least, width)
}

func unpack(excess []int32, packed []byte, width int) { unpackPortably(excess, packed, width) }

func unpackNarrowBlocks[T Integer](values []T, _ *stream) []T { return values }

func accumulate[T Integer](values []T, excess *[blockLength]int32, least int32) {
	accumulatePortably(values, excess, least)
}

// Extremes returns the least and the greatest of one or more values.
func Extremes[T Integer](values []T) (least, greatest T) { return extremesPortably(values) }

// Index returns the first place of a value, or -1.
func Index[T Integer](values []T, wanted T) int { return slices.Index(values, wanted) }
